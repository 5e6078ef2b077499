//! Filling a key-value store with copies of one value, and timing each hundred insertions.

use anyhow::{Context, Result};
use formats::lines::InsertLine;

use crate::servers::KeyValue;
use crate::sink::Sink;
use crate::tsc;

pub const VALUES_READ_BACK: u64 = 32;

/// Inserts the keys from 0 up, and returns how many. `tidy` is called between timed batches.
pub fn fill(
    server: &mut impl KeyValue,
    value: &[u8],
    total_bytes: u64,
    tidy: fn() -> Result<()>,
    sink: &mut Sink,
) -> Result<u64> {
    let items = total_bytes / InsertLine::ITEM_BYTES;
    sink.progress(0, total_bytes)?;

    let mut timed_cycles = 0;
    let mut start = tsc::now();
    for index in 0..items {
        (server.set(index, value)).with_context(|| format!("insertion {index} of {items}"))?;
        if index.is_multiple_of(InsertLine::INSERTIONS) {
            let cycles = tsc::since(start);
            timed_cycles += cycles;
            let elapsed = tsc::duration(cycles);
            tidy()?;
            sink.append("out", [InsertLine { index, elapsed }])?;
            sink.progress((index + 1) * InsertLine::ITEM_BYTES, total_bytes)?;
            start = tsc::now();
        }
    }
    sink.fact("timed_cycles", timed_cycles + tsc::since(start))?;
    sink.fact("filled_bytes", total_bytes)?;
    sink.fact("items_sent", items)?;
    sink.progress(total_bytes, total_bytes)?;
    Ok(items)
}
