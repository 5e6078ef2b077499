//! Time for 100 insertions, against memory filled.

use std::path::Path;

use anyhow::{Result, ensure};
use formats::lines::InsertLine;
use formats::size::GIB;

use crate::{Axis, Chart, Input, Mark, Remarks, Scale, Series};

pub fn draw(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let mut series = Vec::new();
    for input in inputs {
        let points = batches(&input.file, remarks)?.into_iter().map(|batch| {
            let filled = batch.index as f64 * InsertLine::ITEM_BYTES as f64 / GIB as f64;
            (filled, batch.elapsed.as_secs_f64() * 1e3)
        });
        let (label, points) = (input.label.clone(), points.collect());
        series.push(Series { label, points });
    }
    Ok(Chart {
        x: Axis::new("Memory filled (GiB)", Scale::Linear),
        y: Axis::new("Time per 100 insertions (ms)", Scale::Log),
        mark: Mark::Points,
        series,
        caveat: None,
    })
}

/// Every line but the first, which covers a single insertion and would pass for a quick batch.
pub fn batches(file: &Path, remarks: &mut Remarks) -> Result<Vec<InsertLine>> {
    remarks.summary(file)?;
    let mut batches = Vec::new();
    remarks.each_line(file, |line: InsertLine| {
        batches.extend((line.index > 0).then_some(line));
        Ok(())
    })?;
    let file = file.display();
    ensure!(
        !batches.is_empty(),
        "{file} ends before its 100th insertion"
    );
    Ok(batches)
}
