//! The distribution of the gaps in a list of timestamps.

use std::path::Path;

use anyhow::Result;
use formats::lines::TouchLine;

use super::cycles_cdf::record_values;
use crate::{Chart, Distribution, Input, Remarks, Tail, cdfs};

pub fn draw(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let mut all = Vec::new();
    for input in inputs {
        let mut times = Distribution::new(&input.label, remarks.cycles_per_second(input)?);
        match input.file.extension().and_then(|text| text.to_str()) {
            // These hold gaps already.
            Some("local" | "nonlocal") => record_values(&input.file, &mut times, remarks)?,
            _ => record_gaps(&input.file, &mut times, remarks)?,
        }
        all.push(times);
    }
    cdfs(&all, "Time between measurements", "measurements", tail)
}

/// A plain list of timestamps is a touch's `.out` without the headers.
pub fn record_gaps(file: &Path, times: &mut Distribution, remarks: &mut Remarks) -> Result<()> {
    let (mut previous, mut stride) = (None, 1);
    remarks.each_line(file, |line| {
        match line {
            TouchLine::First(tsc) => previous = Some(tsc),
            TouchLine::Last(_) => {}
            TouchLine::Stride(pages) => stride = pages.max(1),
            TouchLine::Sample(tsc) => {
                let gap = previous.replace(tsc).and_then(|last| tsc.checked_sub(last));
                times.record(gap.unwrap_or(0) / stride, 1)?;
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
