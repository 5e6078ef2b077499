//! Figures of a list of timestamps, or of cycle counts.

use std::path::Path;

use anyhow::Result;
use formats::lines::TouchLine;

use super::against;
use crate::{Axis, Chart, Distribution, Input, Mark, Remarks, Scale, Tail, cdfs};

pub fn gaps(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time between measurements (cycles)", Scale::Log);
    against("Operation", y, Mark::Points, inputs, |input, points| {
        remarks.summary(&input.file)?;
        each_gap(&input.file, remarks, |gap| {
            if gap.cycles > 0 {
                points.push(gap.operations as f64, gap.cycles as f64);
            }
            Ok(())
        })
    })
}

pub fn gaps_cdf(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let all = inputs.iter().map(|input| gap_times(input, remarks));
    let all = all.collect::<Result<Vec<_>>>()?;
    cdfs(&all, "Time between measurements", "measurements", tail)
}

pub fn values_cdf(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let all = inputs.iter().map(|input| latencies(input, remarks));
    let all = all.collect::<Result<Vec<_>>>()?;
    cdfs(&all, "Latency", "measurements", tail)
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
pub struct Gap {
    /// The operations done by the gap's end.
    pub operations: u64,
    /// The cycles for each operation in the gap. A clock that went back gives zero.
    pub cycles: u64,
    /// The cycles of all the gaps so far.
    pub total_cycles: u64,
}

/// A plain list of timestamps is a touch's `.out` without the headers.
pub fn each_gap(
    file: &Path,
    remarks: &mut Remarks,
    mut visit: impl FnMut(Gap) -> Result<()>,
) -> Result<()> {
    let (mut operations, mut total_cycles) = (0u64, 0u64);
    let mut advance = |cycles: u64, stride: u64| {
        operations = operations.saturating_add(stride);
        total_cycles = total_cycles.saturating_add(cycles);
        visit(Gap {
            operations,
            cycles: cycles / stride,
            total_cycles,
        })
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
        remarks.warnings.push(format!(
            "{} has one sample for {stride} pages; the run's .hist has every page",
            file.display()
        ));
    }
    Ok(())
}
