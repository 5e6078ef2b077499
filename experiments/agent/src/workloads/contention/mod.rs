//! Work that all cores share, timed beside the same work on one core.

mod team;

use std::any::Any;
use std::arch::asm;
use std::hint::spin_loop;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex};
use std::{iter, thread};

use anyhow::Result;
use formats::message::Spread;
use formats::workload::{Contention, Sharing};
use rustix::mm::{MprotectFlags, mprotect};

use self::team::Team;
use crate::memory::{self, Mapping, PAGE_BYTES};
use crate::servers::{KeyValue, Memcached};
use crate::sink::Sink;
use crate::{cores, tsc};

/// Memory that stays in use, so that each page that a later check touches is new to the host.
type Held = Vec<Box<dyn Any>>;

pub fn run(settings: &Contention, sink: &mut Sink) -> Result<()> {
    let cores = thread::available_parallelism()?.get();
    let bytes = settings.size().bytes();
    let ballast = settings.ballast.map(|size| fill(size.bytes(), bytes, sink));
    let mut held: Held = vec![Box::new(ballast.transpose()?)];
    // Clearing one huge page would take as long as a whole check.
    rustix::thread::disable_transparent_huge_pages(true)?;

    let pace = Pace::measure();
    for &kind in &settings.kinds {
        sink.progress(bytes, bytes)?;
        let alone = median_time(kind, &Team::new(1, u64::MAX), pace, &mut held)?;
        sink.fact(&format!("{kind}_alone_cycles"), alone)?;

        // With nothing hidden, vCPUs that share a processor could take hours.
        let team = Team::new(cores, 2 * alone + 10 * tsc::khz());
        let cycles = median_time(kind, &team, pace, &mut held)?;
        sink.fact(&format!("{kind}_cycles"), cycles)?;
        if team.gave_up() {
            sink.warn(format!("{kind} was cut short, far past its due time"))?;
        }
    }
    sink.progress(bytes, bytes)
}

fn fill(bytes: u64, total_bytes: u64, sink: &mut Sink) -> Result<Mapping> {
    const STEP_BYTES: usize = 256 << 20;

    let mut mapping = Mapping::new(bytes, false)?;
    for (done, part) in (0..)
        .step_by(STEP_BYTES)
        .zip(mapping.bytes().chunks_mut(STEP_BYTES))
    {
        sink.progress(done, total_bytes)?;
        memory::touch(part, 1);
    }
    sink.fact("filled_bytes", bytes)?;
    Ok(mapping)
}

/// Work in the guest's kernel is timed several times, since the kernel's own chores can upset one.
fn median_time(kind: Sharing, team: &Team, pace: Pace, held: &mut Held) -> Result<u64> {
    let tries = match kind {
        Sharing::Futex | Sharing::Token | Sharing::Shootdown => 5,
        // On many cores, each try takes a counted lab a minute.
        Sharing::Memcached if team.threads > 8 => 3,
        Sharing::Memcached if team.threads > 1 => 9,
        _ => 1,
    };
    let mut times = Vec::new();
    while times.len() < tries {
        times.push(time(kind, team, pace, held)?);
        if team.gave_up() {
            return Ok(times[times.len() - 1]);
        }
    }
    Ok(Spread::of(times).median)
}

fn time(kind: Sharing, team: &Team, pace: Pace, held: &mut Held) -> Result<u64> {
    match kind {
        Sharing::Nothing => team.time(|_| {
            pace.work(8000);
            Ok(())
        }),
        Sharing::ShortLock => ticket_lock(team, 1024, spin_loop, || pace.work(1)),
        Sharing::Lock => ticket_lock(team, 384, spin_loop, || pace.work(10)),
        Sharing::LongLock => ticket_lock(team, 64, spin_loop, || pace.work(200)),
        Sharing::BusyLock => ticket_lock(team, 1024, || (), || pace.work(10)),
        Sharing::Futex => futex(team, pace),
        Sharing::Token => token(team, held),
        Sharing::Shootdown => shootdown(team),
        Sharing::Memcached => memcached(team, held),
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

fn ticket_lock(
    team: &Team,
    sections: usize,
    relax: impl Fn() + Sync,
    section: impl Fn() + Sync,
) -> Result<u64> {
    let (next, serving) = (AtomicUsize::new(team.threads), AtomicUsize::new(0));
    team.time(|member| {
        // All start in the queue, or one that started first could do its share uncontended.
        let mut first = Some(member.index);
        for _ in member.share(sections) {
            let ticket = (first.take()).unwrap_or_else(|| next.fetch_add(1, Ordering::Relaxed));
            team.spin_until(&serving, ticket, &relax);
            section();
            member.check_time();
            serving.store(ticket + 1, Ordering::Release);
        }
        Ok(())
    })
}

fn futex(team: &Team, pace: Pace) -> Result<u64> {
    let mutex = Mutex::new(());
    team.time(|member| {
        for _ in member.share(512) {
            let held = mutex.lock();
            pace.work(10);
            drop(held);
            pace.work(10);
            member.check_time();
        }
        Ok(())
    })
}

fn token(team: &Team, held: &mut Held) -> Result<u64> {
    const PASSES: usize = 64;
    /// As many as a core takes from the buddy allocator at once, so that every pass costs the same.
    const PAGES_EACH: usize = 63;

    let mut mapping = Mapping::new((PASSES * PAGES_EACH * PAGE_BYTES) as u64, false)?;
    let parts = mapping.bytes().chunks_mut(PAGES_EACH * PAGE_BYTES);
    let parts: Vec<_> = parts.map(Mutex::new).collect();
    let token = AtomicUsize::new(0);
    let cycles = team.time(|member| {
        for pass in member.share(PASSES) {
            let mut part = parts[pass].lock().expect("a panic ends the workload");
            team.spin_until(&token, pass, spin_loop);
            memory::touch(&mut part, 1);
            member.check_time();
            token.store(pass + 1, Ordering::Release);
        }
        Ok(())
    });
    held.push(Box::new(mapping));
    cycles
}

/// The other threads spin meanwhile, so each change must interrupt them all.
fn shootdown(team: &Team) -> Result<u64> {
    const ROUNDS: usize = 32;

    let page = Mutex::new(Mapping::new(PAGE_BYTES as u64, true)?);
    team.time(|member| {
        if member.index > 0 {
            return Ok(());
        }
        let mut page = page.lock().expect("a panic ends the workload");
        for _ in member.share(ROUNDS * team.threads) {
            memory::store(page.bytes(), 1);
            for flags in [
                MprotectFlags::READ,
                MprotectFlags::READ | MprotectFlags::WRITE,
            ] {
                // SAFETY: the page is ours alone, and is writable again before its next use.
                unsafe { mprotect(page.bytes().as_mut_ptr().cast(), PAGE_BYTES, flags) }?;
            }
            member.check_time();
        }
        Ok(())
    })
}

/// The clients sleep where others would spin, since the server needs the cores too.
fn memcached(team: &Team, held: &mut Held) -> Result<u64> {
    const THREADS: usize = 8;
    /// Enough for the order in which threads win the locks to average out.
    const ITEMS: u64 = 2048;
    static VALUE: [u8; 32 << 10] = [1; _];

    let mut clients = Memcached::start_threads(THREADS, ITEMS * VALUE.len() as u64)?;
    clients.iter_mut().try_for_each(|it| it.stats().map(drop))?;
    // Where the scheduler happens to put the server would move the time by several percent.
    cores::deal_out(clients[0].pid(), THREADS / 2)?;
    clients.truncate(if team.threads > 1 { THREADS } else { 1 });
    let (all_ready, next_key) = (Barrier::new(clients.len()), AtomicU64::new(0));
    let spans = cores::in_parallel(&mut clients, |client| {
        all_ready.wait();
        let start = tsc::now();
        // With fixed shares, the time would hang on which client the locks had starved.
        let keys = iter::repeat_with(|| next_key.fetch_add(1, Ordering::Relaxed));
        let keys = keys.take_while(|&key| key < ITEMS);
        let mut keys = keys
            .inspect(|_| team.check_time(start))
            .take_while(|_| !team.gave_up());
        let sent = keys.try_for_each(|key| client.set(key, &VALUE));
        let end = tsc::now();
        all_ready.wait();
        sent.map(|()| (start, end))
    })?;
    held.push(Box::new(clients));
    Ok(team::whole_span(&spans))
}
