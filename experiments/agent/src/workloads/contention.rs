//! Work that all cores share, timed beside the same work on one core.

use std::arch::asm;
use std::hint::spin_loop;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex};
use std::thread;

use anyhow::Result;
use formats::workload::{Contention, Sharing};
use rustix::mm::{Advice, MprotectFlags, mprotect};

use crate::memory::{self, Mapping, PAGE_BYTES};
use crate::sink::Sink;
use crate::{cores, tsc};

pub fn run(settings: &Contention, sink: &mut Sink) -> Result<()> {
    let cores = thread::available_parallelism()?.get();
    let pace = Pace::measure();
    let bytes = Contention::SIZE.bytes();
    let share = bytes / settings.kinds.len().max(1) as u64;
    for (done, &kind) in (0..).zip(&settings.kinds) {
        sink.progress(done * share, bytes)?;
        sink.fact(&format!("{kind}_alone_cycles"), time(kind, 1, pace)?)?;
        sink.fact(&format!("{kind}_cycles"), time(kind, cores, pace)?)?;
    }
    sink.progress(bytes, bytes)
}

fn time(kind: Sharing, threads: usize, pace: Pace) -> Result<u64> {
    match kind {
        Sharing::Nothing => together(threads, |_| {
            pace.work(8000);
            Ok(())
        }),
        Sharing::ShortLock => ticket_lock(threads, 1024, || pace.work(1)),
        Sharing::Lock => ticket_lock(threads, 256, || pace.work(10)),
        Sharing::LongLock => ticket_lock(threads, 64, || pace.work(200)),
        Sharing::Futex => futex(threads, pace),
        Sharing::Token => token(threads),
        Sharing::Shootdown => shootdown(threads),
    }
}

/// How many rounds of an empty loop take a microsecond. Work is counted and not timed, since a
/// loop that watched the clock would take the right time on any clock.
#[derive(Clone, Copy)]
struct Pace(u64);

impl Pace {
    fn measure() -> Self {
        const ROUNDS: u64 = 200_000;

        let time = |_| {
            let start = tsc::now();
            Self(ROUNDS).work(1);
            tsc::since(start)
        };
        let cycles = (0..5).map(time).min().unwrap_or(0).max(1);
        Self((ROUNDS * tsc::khz()).div_ceil(cycles * 1000))
    }

    fn work(self, micros: u64) {
        // SAFETY: the loop changes only its counter and the flags.
        unsafe { asm!("2: dec {0}", "jnz 2b", inout(reg) self.0 * micros => _, options(nostack)) };
    }
}

fn spin_until(counter: &AtomicUsize, value: usize) {
    while counter.load(Ordering::Acquire) != value {
        spin_loop();
    }
}

/// The cycles from the first start to the last end of `work`, which is given its thread's index.
fn together(threads: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<u64> {
    let (asleep, awake) = (Barrier::new(threads), AtomicUsize::new(0));
    let finished = AtomicUsize::new(0);
    let spans = cores::in_parallel(0..threads, |index| {
        asleep.wait();
        awake.fetch_add(1, Ordering::AcqRel);
        spin_until(&awake, threads);
        let start = tsc::now();
        let outcome = work(index);
        let end = tsc::now();
        // A thread that exits would interrupt the others to flush their TLBs.
        finished.fetch_add(1, Ordering::AcqRel);
        spin_until(&finished, threads);
        outcome.map(|()| (start, end))
    })?;
    let start = spans.iter().map(|span| span.0).min().unwrap_or(0);
    let end = spans.iter().map(|span| span.1).max().unwrap_or(0);
    Ok(end - start)
}

/// Which of `count` rounds fall to one thread.
fn share(count: usize, index: usize, threads: usize) -> impl Iterator<Item = usize> {
    (index..count).step_by(threads)
}

fn ticket_lock(threads: usize, sections: usize, section: impl Fn() + Sync) -> Result<u64> {
    let (next, serving) = (AtomicUsize::new(0), AtomicUsize::new(0));
    together(threads, |index| {
        for _ in share(sections, index, threads) {
            let ticket = next.fetch_add(1, Ordering::Relaxed);
            spin_until(&serving, ticket);
            section();
            serving.store(ticket + 1, Ordering::Release);
        }
        Ok(())
    })
}

fn futex(threads: usize, pace: Pace) -> Result<u64> {
    let mutex = Mutex::new(());
    together(threads, |index| {
        for _ in share(512, index, threads) {
            let held = mutex.lock();
            pace.work(10);
            drop(held);
            pace.work(10);
        }
        Ok(())
    })
}

fn small_pages(count: usize) -> Result<Mapping> {
    let mut mapping = Mapping::new((count * PAGE_BYTES) as u64, false)?;
    memory::advise(mapping.bytes(), Advice::LinuxNoHugepage)?;
    Ok(mapping)
}

fn token(threads: usize) -> Result<u64> {
    const PASSES: usize = 64;
    const PAGES_EACH: usize = 32;

    let mut mapping = small_pages(PASSES * PAGES_EACH)?;
    let parts = mapping.bytes().chunks_mut(PAGES_EACH * PAGE_BYTES);
    let parts: Vec<_> = parts.map(Mutex::new).collect();
    let token = AtomicUsize::new(0);
    together(threads, |index| {
        for pass in share(PASSES, index, threads) {
            let mut part = parts[pass].lock().expect("a panic ends the workload");
            spin_until(&token, pass);
            memory::touch(&mut part, 1);
            token.store(pass + 1, Ordering::Release);
        }
        Ok(())
    })
}

/// The other threads spin meanwhile, so each change must interrupt them all.
fn shootdown(threads: usize) -> Result<u64> {
    let page = Mutex::new(small_pages(1)?);
    together(threads, |index| {
        if index > 0 {
            return Ok(());
        }
        let mut page = page.lock().expect("a panic ends the workload");
        for _ in 0..128 {
            memory::store(page.bytes(), 1);
            for flags in [
                MprotectFlags::READ,
                MprotectFlags::READ | MprotectFlags::WRITE,
            ] {
                // SAFETY: the page is ours alone, and is writable again before its next use.
                unsafe { mprotect(page.bytes().as_mut_ptr().cast(), PAGE_BYTES, flags) }?;
            }
        }
        Ok(())
    })
}
