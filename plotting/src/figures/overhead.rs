//! How long runs took and how much slower they were than their guests' clocks, by cores.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::time_unit;
use crate::read::read_text;
use crate::run::Named;
use crate::statistics::mean;
use crate::{Axis, Chart, Mark, Remarks, Run, Scale, Series};

/// The paper's Figure 5 is of memcached under exp00000.
pub fn is_wanted(run: &Run) -> bool {
    (run.text("workload"), run.text("app")) == (Some("bmk"), Some("Memcached"))
}

/// Runs with the same label, or else the same host, make a series. Repeats are averaged.
pub fn draw(runs: &[Named], remarks: &mut Remarks) -> Result<Chart> {
    let mut hosts: BTreeMap<&str, Vec<[f64; 3]>> = BTreeMap::new();
    let points = Named::read_each(runs, remarks, |named, remarks| {
        let Named { label, run, .. } = named;
        let (cores, (seconds, slowdown)) = (run.cores(), cost(named, remarks)?);
        let cores = cores.with_context(|| format!("{} does not record its cores", run.stem()))?;
        let label = label.as_deref().or(run.text("host")).unwrap_or("host");
        Ok((label, [cores, seconds, slowdown]))
    })?;
    for (label, point) in points {
        hosts.entry(label).or_default().push(point);
    }
    let longest = hosts
        .values()
        .flatten()
        .map(|run| run[1])
        .fold(0.0, f64::max);
    let (unit, unit_seconds) = time_unit(longest);

    let (mut bars, mut lines) = (Vec::new(), Vec::new());
    for (host, mut runs) in hosts {
        runs.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let series = |what: &str, column: usize, unit: f64| Series {
            label: format!("{host} {what}"),
            points: runs
                .chunk_by(|a, b| a[0] == b[0])
                .map(|same| {
                    let repeats: Vec<_> = same.iter().map(|run| run[column]).collect();
                    (same[0][0], mean(&repeats) / unit)
                })
                .collect::<Vec<_>>(),
        };
        bars.push(series("duration", 1, unit_seconds));
        lines.push(series("slowdown", 2, 1.0));
    }
    Ok(Chart {
        x: Axis::new("Simulated cores", Scale::Count),
        y: Axis::new(format!("Duration ({unit})"), Scale::Linear),
        mark: Mark::BarsAndLines {
            right: Axis::new("Slowdown", Scale::Linear),
            lines,
        },
        series: bars,
        caveat: None,
    })
}

/// The workload's seconds, and its slowdown.
fn cost(Named { run, data, .. }: &Named, remarks: &mut Remarks) -> Result<(f64, f64)> {
    if let Some(summary) = remarks.summary(&data.file)? {
        let slowdown = summary.slowdown();
        let slowdown = slowdown.with_context(|| format!("{} has no guest time", run.stem()))?;
        return Ok((summary.wall_seconds, slowdown));
    }

    // The original left the time in `.time`, and each vCPU's hidden cycles in `.sim`.
    let lacks = |what| format!("{} has no .json, and no {what}", run.stem());
    let seconds = (read_text(&run.file("time"))?.lines())
        .filter_map(|line| line.split_once(':'))
        .filter(|(phase, _)| phase.ends_with("Workload"))
        .find_map(|(_, time)| time.trim().strip_suffix('s')?.parse::<f64>().ok())
        .with_context(|| lacks("workload of a second or more in its .time"))?;
    let sim = read_text(&run.file("sim"))?;
    let (host_stats, _) = sim
        .split_once("Simulation Stats (Guest)")
        .unwrap_or_default();
    let hidden = (host_stats.trim_end().lines().last())
        .and_then(|line| line.split_whitespace().flat_map(str::parse::<u64>).max())
        .with_context(|| lacks("hidden cycles in its .sim"))?;
    let guest_seconds = seconds - hidden as f64 / remarks.rate_of(data)?;
    (guest_seconds > 0.0)
        .then_some((seconds, seconds / guest_seconds))
        .with_context(|| format!("{} hid more time than it took; check FREQ", run.stem()))
}
