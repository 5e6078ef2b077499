//! The distribution of the time to touch a page.

use anyhow::Result;
use formats::lines::HistogramLine;

use super::deriv_cycles_cdf::record_gaps;
use crate::{Chart, Distribution, Input, Remarks, Tail, cdfs};

pub fn draw(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let all = inputs.iter().map(|input| touch_times(input, remarks));
    let all = all.collect::<Result<Vec<_>>>()?;
    cdfs(&all, "Time to touch a page", "operations", tail)
}

/// The time to touch each page.
pub fn touch_times(input: &Input, remarks: &mut Remarks) -> Result<Distribution> {
    let mut times = Distribution::new(&input.label, remarks.cycles_per_second(input)?);
    // A long run's `.out` is only a sample, but its histogram has every page.
    let histogram = input.file.with_extension(HistogramLine::EXTENSION);
    if histogram.is_file() {
        remarks.each_line(&histogram, |line: HistogramLine| {
            times.record(line.cycles, line.count)
        })?;
    } else {
        record_gaps(&input.file, &mut times, remarks)?;
    }
    Ok(times)
}
