//! Figures of a key-value store's `.out`.

use std::path::Path;

use anyhow::{Result, ensure};
use formats::lines::InsertLine;
use formats::size::GIB;

use super::against;
use crate::{Axis, Chart, Distribution, Input, Mark, Remarks, Scale};

const FILLED: &str = "Memory filled (GiB)";

pub fn time_per_op(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time per 100 insertions (ms)", Scale::Log);
    against(FILLED, y, Mark::Points, inputs, |input, points| {
        each_batch(&input.file, remarks, |batch| {
            points.push(filled_gib(batch), batch.elapsed.as_secs_f64() * 1e3);
            Ok(())
        })
    })
}

pub fn time_elapsed(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time elapsed (ms)", Scale::Linear);
    against(FILLED, y, Mark::Lines, inputs, |input, points| {
        remarks.summary(&input.file)?;
        let mut millis = 0.0;
        remarks.each_line(&input.file, |line: InsertLine| {
            millis += line.elapsed.as_secs_f64() * 1e3;
            points.push(filled_gib(line), millis);
            Ok(())
        })
    })
}

/// The time for each 100 insertions.
pub fn insertion_times(input: &Input, remarks: &mut Remarks) -> Result<Distribution> {
    let mut times = Distribution::new(&input.label, 1e9);
    each_batch(&input.file, remarks, |batch| {
        times.record(batch.elapsed.as_nanos().try_into().unwrap_or(u64::MAX), 1)
    })?;
    Ok(times)
}

/// Every line but the first, which covers a single insertion and would pass for a quick batch.
pub fn each_batch(
    file: &Path,
    remarks: &mut Remarks,
    mut visit: impl FnMut(InsertLine) -> Result<()>,
) -> Result<()> {
    remarks.summary(file)?;
    let mut any = false;
    remarks.each_line(file, |line: InsertLine| {
        any |= line.index > 0;
        if line.index > 0 { visit(line) } else { Ok(()) }
    })?;
    ensure!(any, "{} ends before its 100th insertion", file.display());
    Ok(())
}

fn filled_gib(line: InsertLine) -> f64 {
    line.index as f64 * InsertLine::ITEM_BYTES as f64 / GIB as f64
}
