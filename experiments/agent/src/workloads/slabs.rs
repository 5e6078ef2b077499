//! How much of memcached's memory holds values, when their size does not suit its slab classes.

use anyhow::{Result, ensure};
use formats::Size;
use formats::size::MIB;
use formats::workload::{Held, Slabs};

use crate::memory;
use crate::servers::Memcached;
use crate::sink::Sink;

const PROGRESS_BYTES: u64 = 64 * MIB;

pub fn run(settings: &Slabs, sink: &mut Sink) -> Result<()> {
    let limit_bytes = memory::to_fill(settings.size, sink)?;
    let total_bytes = limit_bytes * settings.value_bytes.len() as u64;
    let mut results = Vec::new();
    for (fills, &value_bytes) in (0u64..).zip(&settings.value_bytes) {
        let mut server = Memcached::start_untuned(Size::mib(limit_bytes / MIB))?;
        let value = vec![0; value_bytes.try_into()?];
        let mut items = 0u64;
        while server.offer(items, &value)? {
            if items.is_multiple_of(PROGRESS_BYTES / u64::from(value_bytes)) {
                sink.progress(
                    fills * limit_bytes + items * u64::from(value_bytes),
                    total_bytes,
                )?;
            }
            items += 1;
        }
        let held = server.stats()?.get("curr_items")?;
        ensure!(
            held == items,
            "memcached holds {held} of the {items} items that it took"
        );

        let held = Held {
            value_bytes,
            items,
            limit_bytes,
        };
        sink.append(
            "out",
            [format!("{value_bytes} {items} {:.4}", held.share())],
        )?;
        results.push(held);
    }
    sink.fact("filled_bytes", limit_bytes)?;
    sink.fact(Held::FACT, serde_json::to_value(results)?)
}
