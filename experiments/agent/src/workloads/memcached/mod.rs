//! Fills a real memcached with values of zeros, and times each hundred insertions.

mod server;

use anyhow::{Context, Result, ensure};
use formats::lines::InsertLine;
use formats::workload::Memcached;

use self::server::Server;
use crate::sink::Sink;
use crate::{memory, tsc};

/// With its key and header, a value just fits memcached's largest chunk.
const VALUE_BYTES: usize = 523_800;
const VALUES_READ_BACK: u64 = 32;

pub fn run(settings: &Memcached, tsc_khz: u64, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(settings.size, sink)?;
    let items = total_bytes / InsertLine::ITEM_BYTES;
    let value = vec![0; VALUE_BYTES];
    let mut server = Server::start(total_bytes)?;
    sink.progress(0, total_bytes)?;

    let mut timed_cycles = 0;
    let mut start = tsc::now();
    for index in 0..items {
        (server.set(index, &value)).with_context(|| format!("insertion {index} of {items}"))?;
        if index.is_multiple_of(InsertLine::INSERTIONS) {
            let cycles = tsc::since(start);
            timed_cycles += cycles;
            let elapsed = tsc::duration(cycles, tsc_khz);
            sink.append("out", [InsertLine { index, elapsed }])?;
            sink.progress((index + 1) * InsertLine::ITEM_BYTES, total_bytes)?;
            start = tsc::now();
        }
    }
    sink.fact("timed_cycles", timed_cycles + tsc::since(start))?;
    sink.fact("filled_bytes", total_bytes)?;
    sink.progress(total_bytes, total_bytes)?;
    verify(&mut server, items, &value, sink)
}

fn verify(server: &mut Server, items: u64, value: &[u8], sink: &mut Sink) -> Result<()> {
    let stats = server.stats()?;
    let stat = |name| {
        stats
            .get(name)
            .with_context(|| format!("memcached reports no {name}"))
    };
    let held: u64 = stat("curr_items")?.parse()?;
    sink.fact("memcached_version", stat("version")?.as_str())?;
    sink.fact("hash_power", stat("hash_power_level")?.parse::<u64>()?)?;
    sink.fact("items_sent", items)?;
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
