//! Free memory by the order of its blocks, over time.

use std::path::Path;

use anyhow::{Result, bail};
use formats::lines::{BuddyLine, SampleLine};
use formats::monitor::times_extension;
use formats::size::{GIB, PAGE};

use super::time_unit;
use crate::{Axis, Chart, Input, Mark, Remarks, Run, Scale, Series};

/// What the original's script takes every file's interval to be.
const ASSUMED_SECONDS: f64 = 30.0;
const HUGE_PAGE_ORDER: usize = 9;
const MOST_SAMPLES: usize = 4096;
const COLUMNS: u64 = 512;

/// All zones of all nodes at one moment.
#[derive(Clone, Default)]
pub struct Sample {
    pub index: u64,
    /// The free bytes in blocks of each order.
    pub bytes: Vec<f64>,
}

impl Sample {
    pub fn free_bytes(&self) -> f64 {
        self.bytes.iter().sum()
    }

    /// The bytes that are free, but in blocks too small for a huge page.
    pub fn fragmented_bytes(&self) -> f64 {
        self.bytes.iter().take(HUGE_PAGE_ORDER).sum()
    }
}

pub fn draw(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let [Input { file, .. }] = inputs else {
        bail!("this figure shows one run; name one file");
    };
    let samples = samples(file, remarks)?;
    let mut times = times(file, &samples, remarks)?;
    // One sample has no width of its own.
    if let [only] = times[..] {
        times.push(only + 1.0);
    }
    let (unit, unit_seconds) = time_unit(times.last().copied().unwrap_or_default());

    let orders = samples.iter().map(|sample| sample.bytes.len()).max();
    let series = (0..orders.unwrap_or(0)).map(|order| {
        let gib = |sample: &Sample| sample.bytes.get(order).unwrap_or(&0.0) / GIB as f64;
        let xs = times.iter().map(|time| time / unit_seconds);
        let points = xs.zip(samples.iter().cycle().map(gib));
        Series::new(format!("order {order}"), points)
    });
    let x = Axis::new(format!("Time ({unit})"), Scale::Linear);
    let y = Axis::new("Free memory (GiB)", Scale::Linear);
    Ok(Chart::new(x, y, Mark::Stacked, series.collect()))
}

/// Reads the samples. Of a long file it keeps only the first, the last and the extremes of each
/// stretch.
pub fn samples(file: &Path, remarks: &mut Remarks) -> Result<Vec<Sample>> {
    remarks.summary(file)?;
    let mut samples = Vec::<Sample>::new();
    let mut zones = Zones::default();
    remarks.each_line(file, |line: BuddyLine| {
        let index = zones.sample_of(&line);
        if samples.last().is_none_or(|last| last.index != index) {
            if samples.len() == MOST_SAMPLES {
                samples = thinned(&samples, index);
            }
            let bytes = Vec::new();
            samples.push(Sample { index, bytes });
        }
        let bytes = &mut samples.last_mut().expect("there is one").bytes;
        bytes.resize(bytes.len().max(line.blocks.len()), 0.0);
        for (order, (sum, blocks)) in bytes.iter_mut().zip(line.blocks).enumerate() {
            *sum += blocks as f64 * (PAGE << order) as f64;
        }
        Ok(())
    })?;
    if zones.lines < zones.lines_before {
        samples.pop();
        let file = file.display();
        remarks.warn(format!(
            "{file}: left out the last sample, which is not whole"
        ));
    }
    Ok(samples)
}

/// Tells samples apart, which nothing marks: the next begins when a zone comes round again.
#[derive(Default)]
pub struct Zones {
    sample: u64,
    first: Option<(u32, String)>,
    lines: usize,
    lines_before: usize,
}

impl Zones {
    pub fn sample_of(&mut self, line: &BuddyLine) -> u64 {
        let (node, zone) = (self.first).get_or_insert_with(|| (line.node, line.zone.clone()));
        if self.lines > 0 && *node == line.node && *zone == line.zone {
            self.sample += 1;
            self.lines_before = std::mem::take(&mut self.lines);
        }
        self.lines += 1;
        self.sample
    }
}

fn thinned(samples: &[Sample], count: u64) -> Vec<Sample> {
    let by = |of: fn(&Sample) -> f64| move |a: &&Sample, b: &&Sample| of(a).total_cmp(&of(b));
    let width = count.div_ceil(COLUMNS).next_power_of_two();
    let mut kept = vec![&samples[0]];
    for column in samples.chunk_by(|a, b| a.index / width == b.index / width) {
        kept.extend(column.iter().min_by(by(Sample::free_bytes)));
        kept.extend(column.iter().max_by(by(Sample::free_bytes)));
        kept.extend(column.iter().max_by(by(Sample::fragmented_bytes)));
    }
    kept.sort_by_key(|sample| sample.index);
    kept.dedup_by_key(|sample| sample.index);
    kept.into_iter().cloned().collect()
}

/// The samples' times in seconds: as the monitor recorded them, or else by the run's interval.
fn times(file: &Path, samples: &[Sample], remarks: &mut Remarks) -> Result<Vec<f64>> {
    let extension = file.extension().unwrap_or_default().to_string_lossy();
    let recorded = file.with_extension(times_extension(&extension));
    let (mut times, mut index) = (Vec::new(), 0);
    if recorded.is_file() {
        remarks.each_line(&recorded, |line: SampleLine| {
            if samples.get(times.len()).is_some_and(|it| it.index == index) {
                times.push(line.seconds);
            }
            index += 1;
            Ok(())
        })?;
    }
    if times.len() == samples.len() {
        return Ok(times);
    }
    let interval = Run::of(file)?.number("stats_interval").unwrap_or_else(|| {
        remarks.caveats.insert("30 s between samples assumed");
        ASSUMED_SECONDS
    });
    let time = |sample: &Sample| sample.index as f64 * interval;
    Ok(samples.iter().map(time).collect())
}
