//! What the host's page faults leave on the clock, and what they do to sleeps and timers.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use formats::workload::Faults;

use crate::memory::{self, Mapping};
use crate::sink::Sink;
use crate::{cores, tsc};

/// The most that one fault of the host brings in.
const FRAME_BYTES: usize = 2 << 20;
const SLEEP: Duration = Duration::from_secs(1);

pub fn run(settings: &Faults, sink: &mut Sink) -> Result<()> {
    let bytes = memory::to_fill(settings.size, sink)?;
    sink.progress(0, bytes)?;
    let calm = sleep_beside(|step| {
        while step() {}
        Ok(())
    })?;
    let faulting = sleep_beside(|step| memory::fault_while(bytes, step))?;
    sink.fact("calm_sleep_seconds", calm.seconds)?;
    sink.fact("calm_timer_hz", calm.timer_hz)?;
    sink.fact("faulting_sleep_seconds", faulting.seconds)?;
    sink.fact("faulting_timer_hz", faulting.timer_hz)?;
    sink.fact("pages_touched_in_sleep", faulting.steps)?;
    sink.progress(bytes / 2, bytes)?;

    let (first, again) = time_revisits(bytes)?;
    sink.append("out", &first)?;
    sink.fact("filled_bytes", bytes)?;
    let residue = median(first).saturating_sub(median(again));
    sink.fact("fault_residue_cycles", residue)?;
    sink.progress(bytes, bytes)
}

/// Fills memory, then times two stores to each frame of the older half. A host that is several
/// times smaller has evicted those by then, so the first store faults there, and there alone.
fn time_revisits(bytes: u64) -> Result<(Vec<u64>, Vec<u64>)> {
    #[inline(never)]
    fn time_store(frame: &mut [u8]) -> u64 {
        let start = tsc::now();
        memory::store(frame, 1);
        tsc::since(start)
    }

    let mut mapping = Mapping::new(bytes, true)?;
    let memory = mapping.bytes();
    let half = memory.len() / 2;
    let frames = memory[..half].chunks_mut(FRAME_BYTES);
    let times = frames.map(|frame| (time_store(frame), time_store(frame)));
    Ok(times.unzip())
}

fn median(mut cycles: Vec<u64>) -> u64 {
    cycles.sort_unstable();
    cycles[cycles.len() / 2]
}

/// A sleep, as the TSC saw it.
struct Sleep {
    seconds: f64,
    timer_hz: f64,
    /// That the other thread took meanwhile. It also runs for a time slice or two on either side.
    steps: u64,
}

/// Sleeps while another thread does `work`. That counts each of its steps by a call, which says
/// whether to go on.
fn sleep_beside(work: impl FnOnce(&dyn Fn() -> bool) -> Result<()> + Send) -> Result<Sleep> {
    let (steps, ticks_before) = (AtomicU64::new(0), timer_interrupts()?);
    let worker = |ended: &AtomicBool| {
        work(&|| {
            steps.fetch_add(1, Ordering::Relaxed);
            !ended.load(Ordering::Relaxed)
        })
    };
    let sleeper = || {
        let (start, before) = (tsc::now(), steps.load(Ordering::Relaxed));
        thread::sleep(SLEEP);
        let (cycles, after) = (tsc::since(start), steps.load(Ordering::Relaxed));
        let seconds = tsc::duration(cycles).as_secs_f64();
        Ok(Sleep {
            seconds,
            timer_hz: (timer_interrupts()? - ticks_before) as f64 / seconds,
            steps: after - before,
        })
    };
    cores::alongside(worker, sleeper).map(|((), sleep)| sleep)
}

/// On all cores, since boot.
fn timer_interrupts() -> Result<u64> {
    let table = fs::read_to_string("/proc/interrupts")?;
    let row = (table.lines()).find_map(|line| line.trim_start().strip_prefix("LOC:"));
    let words = row.context("/proc/interrupts has no local timer")?;
    let counts = words.split_whitespace().map(str::parse::<u64>);
    Ok(counts.map_while(Result::ok).sum())
}
