//! The distribution of the time to touch a page.

use anyhow::Result;
use formats::lines::HistogramLine;

use super::deriv_cycles_cdf::record_gaps;
use crate::{Chart, Distribution, Input, Remarks, Tail, cdfs};

pub fn draw(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let mut all = Vec::new();
    for input in inputs {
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
        all.push(times);
    }
    cdfs(&all, "Time to touch a page", "operations", tail)
}
