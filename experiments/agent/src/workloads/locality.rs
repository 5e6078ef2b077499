//! Times single stores: first to a few pages in turn, then to random pages of a large region.

use std::iter;

use anyhow::{Result, ensure};
use fastrand::Rng;
use formats::Size;
use formats::size::{MIB, PAGE};
use formats::workload::Locality;

use crate::memory::{self, Mapping, PAGE_BYTES};
use crate::sink::Sink;
use crate::{cores, tsc};

const LOCAL_PAGES: usize = 8;
/// Each thread's accesses between two reports.
const BATCH: u64 = 1 << 14;

#[derive(Clone, Copy)]
enum Kind {
    Local,
    Nonlocal,
}

pub fn run(settings: &Locality, sink: &mut Sink) -> Result<()> {
    let (accesses, threads) = (settings.accesses, u64::from(settings.threads));
    let region_bytes = region_bytes(settings, sink)?;
    // Progress counts a page for each access.
    let total_bytes = 2 * accesses * threads * PAGE;
    let mut done_bytes = 0;
    sink.progress(0, total_bytes)?;

    let mut seeds = Rng::with_seed(settings.seed);
    let rngs = iter::repeat_with(|| seeds.fork()).take(threads.try_into()?);
    let mut workers = cores::in_parallel(rngs, |rng| Worker::new(region_bytes, rng))?;
    sink.fact("filled_bytes", region_bytes * threads)?;

    for (name, kind) in [("local", Kind::Local), ("nonlocal", Kind::Nonlocal)] {
        let mut total_cycles = 0;
        for done in (0..accesses).step_by(BATCH.try_into()?) {
            let count = BATCH.min(accesses - done).try_into()?;
            for cycles in cores::in_parallel(&mut workers, |worker| Ok(worker.time(kind, count)))? {
                total_cycles += cycles.iter().sum::<u64>();
                done_bytes += cycles.len() as u64 * PAGE;
                sink.append(name, cycles)?;
            }
            sink.progress(done_bytes, total_bytes)?;
        }
        let mean = total_cycles as f64 / (accesses * threads) as f64;
        sink.fact(&format!("{name}_mean_cycles"), mean)?;
    }
    Ok(())
}

fn region_bytes(settings: &Locality, sink: &mut Sink) -> Result<u64> {
    let threads = u64::from(settings.threads);
    let asked = (settings.size).map(|each| Size::mib(each.bytes() / MIB * threads));
    let mib = memory::to_fill(asked, sink)? / MIB / threads;
    ensure!(mib > 0, "there is too little memory for {threads} threads");
    let limit = settings.size.unwrap_or(Locality::USUAL_SIZE);
    Ok(limit.bytes().min(mib * MIB))
}

struct Worker {
    region: Mapping,
    rng: Rng,
}

impl Worker {
    fn new(bytes: u64, rng: Rng) -> Result<Worker> {
        let region = Mapping::new(bytes, true)?;
        Ok(Worker { region, rng })
    }

    fn time(&mut self, kind: Kind, count: usize) -> Vec<u64> {
        let region = self.region.bytes();
        let pages = region.len() / PAGE_BYTES;
        let access = |nth| {
            let page = match kind {
                Kind::Local => nth % LOCAL_PAGES,
                Kind::Nonlocal => self.rng.usize(..pages),
            };
            let page = &mut region[page * PAGE_BYTES..][..1];
            let start = tsc::now();
            memory::store(page, 1);
            tsc::since(start)
        };
        (0..count).map(access).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pages_written(kind: Kind, seed: u64) -> Vec<usize> {
        let mut worker = Worker::new(MIB, Rng::with_seed(seed)).unwrap();
        assert_eq!(worker.time(kind, 100).len(), 100);
        let pages = worker.region.bytes().chunks(PAGE_BYTES).enumerate();
        pages
            .filter_map(|(index, page)| (page[0] != 0).then_some(index))
            .collect::<Vec<_>>()
    }

    #[test]
    fn local_accesses_keep_to_a_few_pages_and_the_seed_picks_the_others() {
        assert!(pages_written(Kind::Local, 1).into_iter().eq(0..LOCAL_PAGES));
        let scattered = pages_written(Kind::Nonlocal, 1);
        assert!(scattered.len() > 60);
        assert_eq!(scattered, pages_written(Kind::Nonlocal, 1));
        assert_ne!(scattered, pages_written(Kind::Nonlocal, 2));
    }
}
