//! Fills a real memcached, and checks what it then holds.

use anyhow::{Result, ensure};
use formats::workload;

use super::insertions::{self, VALUES_READ_BACK};
use crate::servers::{KeyValue, Memcached, WhenFull};
use crate::sink::Sink;
use crate::{huge_pages, memory};

pub fn run(settings: &workload::Memcached, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(settings.size, sink)?;
    fill(total_bytes, &vec![0; Memcached::VALUE_BYTES], sink)
}

pub fn fill(total_bytes: u64, value: &[u8], sink: &mut Sink) -> Result<()> {
    let mut server = Memcached::start(total_bytes, WhenFull::Refuse)?;
    let items = insertions::fill(&mut server, value, total_bytes, || Ok(()), sink)?;
    huge_pages::record(server.pid(), sink)?;

    let stats = server.stats()?;
    let held = stats.get("curr_items")?;
    sink.fact("memcached_version", stats.word("version")?)?;
    sink.fact("hash_power", stats.get("hash_power_level")?)?;
    sink.fact("items_in_server", held)?;
    ensure!(
        held == items,
        "memcached holds {held} of the {items} items that it was sent"
    );

    let count = VALUES_READ_BACK.min(items);
    for key in (0..count).map(|nth| nth * (items - 1) / (count - 1).max(1)) {
        ensure!(server.get(key)? == value, "item {key} came back changed");
    }
    sink.fact("values_read_back", count)
}
