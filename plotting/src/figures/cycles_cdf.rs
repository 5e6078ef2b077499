//! The distribution of a list of cycle counts.

use std::path::Path;

use anyhow::Result;

use crate::{Chart, Distribution, Input, Remarks, Tail, cdfs};

pub fn draw(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let mut all = Vec::new();
    for input in inputs {
        let mut times = Distribution::new(&input.label, remarks.cycles_per_second(input)?);
        record_values(&input.file, &mut times, remarks)?;
        all.push(times);
    }
    cdfs(&all, "Latency", "measurements", tail)
}

pub fn record_values(file: &Path, times: &mut Distribution, remarks: &mut Remarks) -> Result<()> {
    remarks.each_line(file, |cycles| times.record(cycles, 1))
}
