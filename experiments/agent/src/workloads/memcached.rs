//! Fills a real memcached, and checks what it then holds.

use anyhow::{Result, ensure};
use formats::workload;

use super::insertions::{self, Store, VALUES_READ_BACK};
use crate::servers::{KeyValue, Memcached, WhenFull};
use crate::sink::Sink;
use crate::{huge_pages, memory};

impl Store for Memcached {
    const VALUE_BYTES: usize = Memcached::VALUE_BYTES;

    fn insert(&mut self, key: u64, value: &[u8]) -> Result<()> {
        self.set(key, value)
    }
}

pub fn run(settings: &workload::Memcached, tsc_khz: u64, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(settings.size, sink)?;
    let mut server = Memcached::start(total_bytes, WhenFull::Refuse)?;
    let items = insertions::fill(&mut server, total_bytes, tsc_khz, sink)?;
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

    let value = vec![0; Memcached::VALUE_BYTES];
    let count = VALUES_READ_BACK.min(items);
    for key in (0..count).map(|nth| nth * (items - 1) / (count - 1).max(1)) {
        ensure!(server.get(key)? == value, "item {key} came back changed");
    }
    sink.fact("values_read_back", count)
}
