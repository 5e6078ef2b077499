//! Figures of a touch's `.out`, of a list of timestamps, or of cycle counts.

use std::path::Path;

use anyhow::Result;
use formats::lines::{HistogramLine, TouchLine};
use formats::size::{GIB, PAGE};

use super::against;
use crate::{Axis, Chart, Distribution, Input, Mark, Remarks, Scale};

const TOUCHED: &str = "Memory touched (GiB)";
/// The original's script for elapsed time takes no rate, and assumes this one.
const ASSUMED_HZ: f64 = 3.5e9;

pub fn gaps(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time between measurements (cycles)", Scale::Log);
    against("Operation", y, Mark::Points, inputs, |input, points| {
        remarks.summary(&input.file)?;
        each_gap(&input.file, remarks, |gap| {
            points.push(gap.operations as f64, gap.cycles as f64);
            Ok(())
        })
    })
}

pub fn time_per_touch(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time to touch a page (ms)", Scale::Log);
    against(TOUCHED, y, Mark::Points, inputs, |input, points| {
        let hz = remarks.cycles_per_second(input)?;
        each_gap(&input.file, remarks, |gap| {
            points.push(gap.touched_gib(), gap.cycles as f64 / hz * 1e3);
            Ok(())
        })
    })
}

pub fn time_touching(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time elapsed (minutes)", Scale::Linear);
    against(TOUCHED, y, Mark::Lines, inputs, |input, points| {
        let hz = remarks.known_cycles_per_second(input)?.unwrap_or_else(|| {
            remarks.caveats.insert("3.5 GHz assumed");
            ASSUMED_HZ
        });
        each_gap(&input.file, remarks, |gap| {
            points.push(gap.touched_gib(), gap.total_cycles as f64 / hz / 60.0);
            Ok(())
        })
    })
}

/// The time to touch each page.
pub fn touch_times(input: &Input, remarks: &mut Remarks) -> Result<Distribution> {
    // A long run's `.out` is only a sample, but its histogram has every page.
    let histogram = input.file.with_extension(HistogramLine::EXTENSION);
    if !histogram.is_file() {
        return gap_times(input, remarks);
    }
    let mut times = Distribution::new(&input.label, remarks.cycles_per_second(input)?);
    let record = |line: HistogramLine| times.record(line.cycles, line.count);
    remarks.each_line(&histogram, record)?;
    Ok(times)
}

pub fn gap_times(input: &Input, remarks: &mut Remarks) -> Result<Distribution> {
    let mut times = Distribution::new(&input.label, remarks.cycles_per_second(input)?);
    each_gap(&input.file, remarks, |gap| times.record(gap.cycles, 1))?;
    Ok(times)
}

pub fn latencies(input: &Input, remarks: &mut Remarks) -> Result<Distribution> {
    let mut times = Distribution::new(&input.label, remarks.cycles_per_second(input)?);
    remarks.each_line(&input.file, |cycles| times.record(cycles, 1))?;
    Ok(times)
}

/// The stretch from one timestamp to the next.
#[derive(Default)]
struct Gap {
    /// The operations done by the gap's end.
    operations: u64,
    /// The cycles for each operation in the gap. A clock that went back gives zero.
    cycles: u64,
    /// The cycles of all the gaps so far.
    total_cycles: u64,
}

impl Gap {
    fn touched_gib(&self) -> f64 {
        self.operations as f64 * PAGE as f64 / GIB as f64
    }
}

/// A plain list of timestamps is a touch's `.out` without the headers.
fn each_gap(
    file: &Path,
    remarks: &mut Remarks,
    mut visit: impl FnMut(&Gap) -> Result<()>,
) -> Result<()> {
    let mut gap = Gap::default();
    let mut advance = |cycles: u64, stride: u64| {
        gap.operations = gap.operations.saturating_add(stride);
        gap.cycles = cycles / stride;
        gap.total_cycles = gap.total_cycles.saturating_add(cycles);
        visit(&gap)
    };
    let extension = file.extension().and_then(|text| text.to_str());
    if matches!(extension, Some("local" | "nonlocal")) {
        // Locality files hold gaps already.
        return remarks.each_line(file, |cycles| advance(cycles, 1));
    }

    let (mut previous, mut stride) = (None, 1);
    remarks.each_line(file, |line| {
        match line {
            TouchLine::First(tsc) => previous = Some(tsc),
            TouchLine::Last(_) => {}
            TouchLine::Stride(pages) => stride = pages.max(1),
            TouchLine::Sample(tsc) => {
                if let Some(last) = previous.replace(tsc) {
                    advance(tsc.saturating_sub(last), stride)?;
                }
            }
        }
        Ok(())
    })?;
    if stride > 1 {
        remarks.caveats.insert("means of several pages");
        remarks.warn(format!(
            "{} has one sample for {stride} pages; the run's .hist has every page",
            file.display()
        ));
    }
    Ok(())
}
