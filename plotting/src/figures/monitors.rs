//! What a run's monitors sampled, over time.

use std::fs;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Result, ensure};
use formats::lines::SampleLine;
use formats::monitor::times_extension;
use formats::size::{GIB, KIB};
use itertools::Itertools;

use super::{buddyinfo, time_unit};
use crate::{Axis, Chart, Mark, Remarks, Run, Scale, Series, text};

const MEMINFO_FIELDS: &[&str] = &[
    "MemFree",
    "AnonPages",
    "AnonHugePages",
    "Cached",
    "Slab",
    "PageTables",
];
const VMSTAT_EVENTS: &[&str] = &[
    "pgfault",
    "pgmajfault",
    "thp_fault_alloc",
    "thp_fault_fallback",
    "compact_stall",
    "pgscan_kswapd",
    "pgscan_direct",
    "pswpout",
];
/// With more samples than this, markers would hide the lines.
const MOST_MARKERS: usize = 40;

/// The extensions of the run's files that were sampled at intervals, less the workload's own.
pub fn names(run: &Run) -> Vec<String> {
    let (prefix, suffix) = (format!("{}.", run.stem()), times_extension(""));
    let folder = run.file("params").with_file_name(".");
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| {
        let file = entry.file_name().into_string().ok()?;
        Some(file.strip_prefix(&prefix)?.strip_suffix(&suffix)?.into())
    });
    names.filter(|name| name != "out").sorted().collect()
}

/// Draws the monitor `name`. The result is `None` if its samples are text of no known form.
pub fn draw(run: &Run, name: &str, remarks: &mut Remarks) -> Result<Option<Chart>> {
    if name == "buddyinfo" {
        return buddyinfo::draw(&[run.input(name, name)], remarks).map(Some);
    }
    let (file, mut samples) = (run.file(name), Vec::new());
    remarks.each_line(&run.file(&times_extension(name)), |sample: SampleLine| {
        samples.push(sample);
        Ok(())
    })?;
    let (unit, unit_seconds) = time_unit(samples.last().map_or(0.0, |last| last.seconds));
    samples.iter_mut().for_each(|it| it.seconds /= unit_seconds);

    let (quantity, scale, mut series) = match name {
        "meminfo" => {
            let mut series = fields(&file, &samples, MEMINFO_FIELDS)?;
            for point in series.iter_mut().flat_map(|series| &mut series.points) {
                point.1 *= KIB as f64 / GIB as f64;
            }
            ("Memory (GiB)", Scale::Linear, series)
        }
        "vmstat" => {
            let mut series = fields(&file, &samples, VMSTAT_EVENTS)?;
            for Series { points, .. } in &mut series {
                let first = points.first().map_or(0.0, |point| point.1);
                points.iter_mut().for_each(|point| point.1 -= first);
                // Zero has no place on a logarithmic axis.
                points.retain(|point| point.1 > 0.0);
            }
            ("Events since the first sample", Scale::Log, series)
        }
        _ => match numbers(&file, &samples)? {
            Some(points) => (name, Scale::Linear, vec![Series::new(name, points)]),
            None => return Ok(None),
        },
    };
    series.retain(|series| !series.points.is_empty());
    ensure!(
        !series.is_empty(),
        "the monitor {name} recorded nothing to draw"
    );
    let mark = match samples.len() {
        ..=MOST_MARKERS => Mark::LinesAndPoints,
        _ => Mark::Lines,
    };
    let x = Axis::new(format!("Time ({unit})"), Scale::Linear);
    let y = Axis::new(quantity, scale);
    Ok(Some(Chart::new(x, y, mark, series)))
}

/// A series for each of `names`, from lines of `NAME[:] VALUE`.
fn fields(file: &Path, samples: &[SampleLine], names: &[&str]) -> Result<Vec<Series>> {
    let mut all: Vec<_> = names.iter().map(|&name| Series::new(name, [])).collect();
    each_timed_line(file, samples, |time, line| {
        if let Some((name, value)) = line.split_whitespace().next_tuple()
            && let Some(series) = (all.iter_mut()).find(|it| it.label == name.trim_end_matches(':'))
        {
            series.points.extend(point(time, value));
        }
    })?;
    Ok(all)
}

/// A point for each sample, or `None` unless every sample that is not empty is one number.
fn numbers(file: &Path, samples: &[SampleLine]) -> Result<Option<Vec<(f64, f64)>>> {
    if samples.iter().any(|sample| sample.lines > 1) {
        return Ok(None);
    }
    let mut points = Vec::new();
    each_timed_line(file, samples, |time, line| {
        if !line.is_empty() {
            points.push(point(time, line));
        }
    })?;
    Ok(points.into_iter().collect())
}

fn point(time: f64, text: &str) -> Option<(f64, f64)> {
    let value: f64 = text.parse().ok()?;
    value.is_finite().then_some((time, value))
}

/// Hands `visit` each line with its sample's time. Blank lines count, as they do in the samples.
fn each_timed_line(
    file: &Path,
    samples: &[SampleLine],
    mut visit: impl FnMut(f64, &str),
) -> Result<()> {
    let times = (samples.iter()).flat_map(|sample| (0..sample.lines).map(|_| sample.seconds));
    text::stream(file, |file| {
        for (time, line) in times.zip(file.split(b'\n')) {
            visit(time, String::from_utf8_lossy(&line?).trim());
        }
        Ok(())
    })
}
