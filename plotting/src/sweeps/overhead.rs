//! How long runs took and how much slower they were than their guests' clocks, by cores.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::figures::time_unit;
use crate::run::NamedRun;
use crate::statistics::mean;
use crate::{Axis, Chart, Mark, Remarks, Run, Scale, Series, text};

/// The heading that follows the host's part of the original's `.sim`.
const GUEST_STATS: &str = "Simulation Stats (Guest)";

struct Point<'a> {
    label: &'a str,
    cores: f64,
    seconds: f64,
    slowdown: f64,
}

/// The paper's Figure 5 is of memcached under exp00000.
pub fn is_wanted(run: &Run) -> bool {
    (run.text("workload"), run.text("app")) == (Some("bmk"), Some("Memcached"))
}

/// Runs with the same label, or else the same host, make a series. Repeats are averaged.
pub fn draw(runs: &[NamedRun], remarks: &mut Remarks) -> Result<Chart> {
    let mut points = NamedRun::read_each(runs, remarks, |named, remarks| {
        let NamedRun { label, run, .. } = named;
        let (cores, (seconds, slowdown)) = (run.cores(), cost(named, remarks)?);
        let cores = cores.with_context(|| format!("{} does not record its cores", run.stem()))?;
        let label = label.as_deref().or(run.text("host")).unwrap_or("host");
        Ok(Point {
            label,
            cores,
            seconds,
            slowdown,
        })
    })?;
    points.sort_by(|a, b| a.label.cmp(b.label).then(a.cores.total_cmp(&b.cores)));
    let (unit, unit_seconds) = time_unit(points.iter().map(|it| it.seconds).fold(0.0, f64::max));
    let series = |what: &str, value: &dyn Fn(&Point) -> f64| {
        let each = points.chunk_by(|a, b| a.label == b.label).map(|host| {
            let repeats = host.chunk_by(|a, b| a.cores == b.cores);
            let means = repeats.map(|same| (same[0].cores, mean(same.iter().map(value))));
            Series::new(format!("{} {what}", host[0].label), means)
        });
        each.collect_vec()
    };
    let x = Axis::new("Simulated cores", Scale::Count);
    let y = Axis::new(format!("Duration ({unit})"), Scale::Linear);
    let bars = series("duration", &|point| point.seconds / unit_seconds);
    let lines = series("slowdown", &|point| point.slowdown);
    let right = Axis::new("Slowdown", Scale::Linear);
    let mut chart = Chart::new(x, y, Mark::BarsAndLines { right, lines }, bars);
    chart.caveat = remarks.caveat();
    Ok(chart)
}

/// The workload's seconds, and its slowdown.
fn cost(NamedRun { run, data, .. }: &NamedRun, remarks: &mut Remarks) -> Result<(f64, f64)> {
    if let Some(summary) = remarks.summary(&data.file)? {
        let slowdown = summary.slowdown();
        let slowdown = slowdown.with_context(|| format!("{} has no guest time", run.stem()))?;
        return Ok((summary.wall_seconds, slowdown));
    }

    // The original left the time in `.time`, and each vCPU's hidden cycles in `.sim`.
    let lacks = |what| format!("{} has no .json, and no {what}", run.stem());
    let read = |extension| text::stream(&run.file(extension), text::whole);
    let seconds = (read("time")?.lines())
        .filter_map(|line| line.split_once(':'))
        .filter(|(phase, _)| phase.ends_with("Workload"))
        .find_map(|(_, time)| time.trim().strip_suffix('s')?.parse::<f64>().ok())
        .with_context(|| lacks("workload of a second or more in its .time"))?;
    let sim = read("sim")?;
    let (host_stats, _) = sim.split_once(GUEST_STATS).unwrap_or_default();
    let hidden = (host_stats.trim_end().lines().last())
        .and_then(|line| line.split_whitespace().flat_map(str::parse::<u64>).max())
        .with_context(|| lacks("hidden cycles in its .sim"))?;
    let guest_seconds = seconds - hidden as f64 / remarks.rate_of(data)?;
    let stem = run.stem();
    ensure!(
        guest_seconds > 0.0,
        "{stem} hid more time than it took; check FREQ"
    );
    Ok((seconds, seconds / guest_seconds))
}
