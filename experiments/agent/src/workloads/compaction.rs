//! Times each request to a memcached that is filled, thinned and overfilled, and counts the pages
//! that compaction moves meanwhile.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use formats::lines::{CompactionLine, InsertLine, Marker};
use formats::workload::{Compaction, SecondThread};

use crate::cores::alongside;
use crate::procfs::{self, Stats};
use crate::servers::{KeyValue, Memcached, WhenFull};
use crate::sink::Sink;
use crate::{memory, tsc};

const COMPACT_ALL: &str = "/proc/sys/vm/compact_memory";
const COMPACT_ONE: &str = "/proc/mm_study/compact";
const FAILURE: &str = "/sys/module/mm_study/parameters/compaction_failure";
const LATENCIES: &str = CompactionLine::LATENCY_EXTENSION;
/// Requests between two reports.
const BATCH: usize = 100;

pub fn run(settings: &Compaction, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(Some(settings.size), sink)?;
    let items = total_bytes / InsertLine::ITEM_BYTES;
    let (deleted, added) = (items / 3, items / 2);
    let mut server = Memcached::start(total_bytes, WhenFull::Evict)?;
    let value = vec![0; Memcached::VALUE_BYTES];
    let mut log = Log {
        at_start: migrations()?,
        interval: settings.interval,
        last_sample: Instant::now(),
        requests: 0,
        all_requests: items + deleted + added,
        sink,
    };

    if let Some(SecondThread::FailsToCompact(mode)) = settings.beside {
        procfs::set(FAILURE, mode)
            .context("this kernel cannot make compaction fail; run `runner setup00001` again")?;
    }
    let second_thread = |ended: &AtomicBool| repeat(settings.beside, ended);
    let (passes, ()) = alongside(second_thread, || {
        log.sample()?;
        log.time(0..items, |key| server.set(key, &value))?;
        log.next_phase()?;
        log.time(0..deleted, |key| server.delete(key))?;
        log.next_phase()?;
        log.time(items..items + added, |key| server.set(key, &value))
    })?;
    let CompactionLine { operations, undone } = log.sample()?;
    sink.append("out", [Marker::Done])?;

    let stats = server.stats()?;
    let (held, evicted) = (stats.get("curr_items")?, stats.get("evictions")?);
    sink.fact("filled_bytes", total_bytes)?;
    sink.fact("items_in_server", held)?;
    sink.fact("items_evicted", evicted)?;
    sink.fact("compaction_passes", passes)?;
    sink.fact("compaction_stalls", Stats::vmstat()?.get("compact_stall")?)?;
    sink.fact("pages_moved", operations - undone)?;
    sink.fact("pages_undone", undone)?;
    let expected = items - deleted + added;
    ensure!(
        held + evicted == expected,
        "memcached holds {held} and has evicted {evicted} of the {expected} items left with it"
    );
    ensure!(
        server.get(items + added - 1)? == value,
        "the last item came back changed"
    );
    Ok(())
}

/// Returns how often it compacted.
fn repeat(work: Option<SecondThread>, ended: &AtomicBool) -> Result<u64> {
    let mut passes = 0;
    while let Some(work) = work
        && !ended.load(Ordering::Relaxed)
    {
        let trigger = match work {
            SecondThread::FailsToCompact(_) => COMPACT_ONE,
            SecondThread::CompactsAll => COMPACT_ALL,
            SecondThread::Spins => continue,
        };
        fs::write(trigger, "1").context(trigger)?;
        passes += 1;
    }
    Ok(passes)
}

/// Since boot. A page that cannot be moved is put back where it was.
fn migrations() -> Result<CompactionLine> {
    let vmstat = Stats::vmstat()?;
    let undone = vmstat.get("pgmigrate_fail")?;
    let operations = vmstat.get("pgmigrate_success")? + undone;
    Ok(CompactionLine { operations, undone })
}

struct Log<'a> {
    at_start: CompactionLine,
    interval: Duration,
    last_sample: Instant,
    requests: u64,
    all_requests: u64,
    sink: &'a mut Sink,
}

impl Log<'_> {
    fn time(
        &mut self,
        mut keys: impl Iterator<Item = u64>,
        mut request: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        loop {
            let timed = keys.by_ref().take(BATCH).map(|key| {
                let start = tsc::now();
                request(key).with_context(|| format!("item {key}"))?;
                Ok(tsc::since(start))
            });
            let cycles = timed.collect::<Result<Vec<_>>>()?;
            if cycles.is_empty() {
                return Ok(());
            }
            self.requests += cycles.len() as u64;
            self.sink.append(LATENCIES, cycles)?;
            if self.last_sample.elapsed() >= self.interval {
                self.sample()?;
            }
            let bytes = |requests| requests * InsertLine::ITEM_BYTES;
            self.sink
                .progress(bytes(self.requests), bytes(self.all_requests))?;
        }
    }

    fn next_phase(&mut self) -> Result<()> {
        self.sample()?;
        self.sink.append("out", [Marker::Next])?;
        self.sink.append(LATENCIES, [Marker::Next])
    }

    fn sample(&mut self) -> Result<CompactionLine> {
        self.last_sample = Instant::now();
        let now = migrations()?;
        let line = CompactionLine {
            operations: now.operations - self.at_start.operations,
            undone: now.undone - self.at_start.undone,
        };
        self.sink.append("out", [line])?;
        Ok(line)
    }
}
