//! The distribution of the time for 100 insertions.

use anyhow::Result;

use super::memcached_time_per_op::batches;
use crate::{Chart, Distribution, Input, Remarks, Tail, cdfs};

pub fn draw(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let all = inputs.iter().map(|input| insertion_times(input, remarks));
    let all = all.collect::<Result<Vec<_>>>()?;
    cdfs(&all, "Time per 100 insertions", "operations", tail)
}

/// The time for each 100 insertions.
pub fn insertion_times(input: &Input, remarks: &mut Remarks) -> Result<Distribution> {
    let mut times = Distribution::new(&input.label, 1e9);
    for batch in batches(&input.file, remarks)? {
        times.record(batch.elapsed.as_nanos().try_into().unwrap_or(u64::MAX), 1)?;
    }
    Ok(times)
}
