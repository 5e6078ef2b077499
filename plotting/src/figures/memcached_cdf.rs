//! The distribution of the time for 100 insertions.

use anyhow::Result;

use super::memcached_time_per_op::batches;
use crate::{Chart, Distribution, Input, Remarks, Tail, cdfs};

pub fn draw(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let mut all = Vec::new();
    for input in inputs {
        let mut times = Distribution::new(&input.label, 1e9);
        for batch in batches(&input.file, remarks)? {
            times.record(batch.elapsed.as_nanos().try_into().unwrap_or(u64::MAX), 1)?;
        }
        all.push(times);
    }
    cdfs(&all, "Time per 100 insertions", "operations", tail)
}
