//! Fills a real redis while it takes snapshots, and checks what it then holds.

use anyhow::{Result, ensure};
use formats::workload;

use super::insertions::{self, VALUES_READ_BACK};
use crate::servers::{KeyValue, Redis};
use crate::sink::Sink;
use crate::{huge_pages, memory};

pub fn run(settings: &workload::Redis, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(settings.size, sink)?;
    fill(leaving_room(total_bytes, settings), settings, sink)
}

/// jemalloc gives a value a fifth more than it touches, and that is the room in which a snapshot's
/// pages are copied. Eager paging takes that room, and so do huge pages.
pub fn leaving_room(bytes: u64, settings: &workload::Redis) -> u64 {
    let has_huge_pages = huge_pages::mode().as_deref() == Some("always");
    let needs_room = settings.eager || has_huge_pages && settings.size.is_none();
    if needs_room { bytes / 4 * 3 } else { bytes }
}

pub fn fill(bytes: u64, settings: &workload::Redis, sink: &mut Sink) -> Result<()> {
    let mut server = Redis::start(bytes, settings)?;
    let value = vec![0; Redis::VALUE_BYTES];
    let items = insertions::fill(&mut server, &value, bytes, Redis::discard_snapshots, sink)?;
    huge_pages::record(server.pid(), sink)?;
    server.await_a_snapshot()?;
    server.stop_evicting()?;

    for _ in 0..VALUES_READ_BACK {
        ensure!(server.any_value()? == value, "an item came back changed");
    }
    let (held, info) = (server.keys()?, server.info()?);
    let evicted = info.get("evicted_keys")?;
    sink.fact("redis_version", info.word("redis_version")?)?;
    sink.fact("snapshots", info.get("total_forks")?)?;
    sink.fact("items_in_server", held)?;
    sink.fact("items_evicted", evicted)?;
    sink.fact("values_read_back", VALUES_READ_BACK)?;
    ensure!(
        held + evicted == items,
        "redis holds {held} and has evicted {evicted} of the {items} items that it was sent"
    );
    server.shut_down()
}
