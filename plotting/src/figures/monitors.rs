//! What a run's monitors sampled, over time.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use formats::lines::SampleLine;
use formats::monitor::times_extension;
use formats::size::{GIB, KIB};

use super::{buddyinfo, time_unit};
use crate::{Axis, Chart, Mark, Remarks, Run, Scale, Series};

const MEMINFO_FIELDS: [&str; 6] = [
    "MemFree",
    "AnonPages",
    "AnonHugePages",
    "Cached",
    "Slab",
    "PageTables",
];
const VMSTAT_EVENTS: [&str; 8] = [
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
    let name = |file: &str| {
        Some(
            file.strip_prefix(&prefix)?
                .strip_suffix(&suffix)?
                .to_owned(),
        )
    };
    let mut names: Vec<_> = entries
        .filter_map(|entry| name(entry.file_name().to_str()?))
        .collect();
    names.retain(|name| name != "out");
    names.sort();
    names
}

/// Draws the monitor `name`. The result is `None` if its samples are text of no known form.
pub fn draw(run: &Run, name: &str, remarks: &mut Remarks) -> Result<Option<Chart>> {
    let file = run.file(name);
    let mut samples = Vec::new();
    remarks.each_line(&run.file(&times_extension(name)), |sample: SampleLine| {
        samples.push(sample);
        Ok(())
    })?;
    let (y, mut series) = match name {
        "buddyinfo" => return buddyinfo::draw(&[run.input(name, name)], remarks).map(Some),
        "meminfo" => {
            let mut series = fields(&file, &samples, &MEMINFO_FIELDS)?;
            for point in series.iter_mut().flat_map(|series| &mut series.points) {
                point.1 *= KIB as f64 / GIB as f64;
            }
            (Axis::new("Memory (GiB)", Scale::Linear), series)
        }
        "vmstat" => {
            let mut series = fields(&file, &samples, &VMSTAT_EVENTS)?;
            for Series { points, .. } in &mut series {
                let first = points.first().map_or(0.0, |point| point.1);
                points.iter_mut().for_each(|point| point.1 -= first);
                // Zero has no place on a logarithmic axis.
                points.retain(|point| point.1 > 0.0);
            }
            (
                Axis::new("Events since the first sample", Scale::Log),
                series,
            )
        }
        _ => match numbers(&file, &samples)? {
            Some(points) => (
                Axis::new(name, Scale::Linear),
                vec![Series {
                    label: name.into(),
                    points,
                }],
            ),
            None => return Ok(None),
        },
    };
    series.retain(|series| !series.points.is_empty());
    ensure!(
        !series.is_empty(),
        "the monitor {name} recorded nothing to draw"
    );
    let (unit, unit_seconds) = time_unit(samples.last().map_or(0.0, |last| last.seconds));
    for point in series.iter_mut().flat_map(|series| &mut series.points) {
        point.0 /= unit_seconds;
    }
    Ok(Some(Chart {
        x: Axis::new(format!("Time ({unit})"), Scale::Linear),
        y,
        mark: if samples.len() > MOST_MARKERS {
            Mark::Lines
        } else {
            Mark::LinesAndPoints
        },
        series,
        caveat: None,
    }))
}

/// A series for each of `names`, from lines of `NAME[:] VALUE`.
fn fields(file: &Path, samples: &[SampleLine], names: &[&str]) -> Result<Vec<Series>> {
    let empty = |&name: &&str| Series {
        label: name.into(),
        points: Vec::new(),
    };
    let mut all: Vec<_> = names.iter().map(empty).collect();
    each_timed_line(file, samples, |seconds, line| {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap_or_default().trim_end_matches(':');
        if let Some(series) = all.iter_mut().find(|series| series.label == name) {
            series
                .points
                .extend(words.next().and_then(number).map(|value| (seconds, value)));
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
    each_timed_line(file, samples, |seconds, line| {
        if !line.is_empty() {
            points.push(number(line).map(|value| (seconds, value)));
        }
    })?;
    Ok(points.into_iter().collect())
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Hands `visit` each line with its sample's time. Blank lines count, as they do in the samples.
fn each_timed_line(
    file: &Path,
    samples: &[SampleLine],
    mut visit: impl FnMut(f64, &str),
) -> Result<()> {
    let unreadable = || format!("cannot read {}", file.display());
    let lines = BufReader::new(File::open(file).with_context(unreadable)?).split(b'\n');
    let times = samples
        .iter()
        .flat_map(|sample| (0..sample.lines).map(|_| sample.seconds));
    for (seconds, line) in times.zip(lines) {
        visit(
            seconds,
            String::from_utf8_lossy(&line.with_context(unreadable)?).trim(),
        );
    }
    Ok(())
}
