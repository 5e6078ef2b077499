//! What the host's samples cannot show: whose code is at an address, and when a core would not
//! reschedule.

mod binary;
mod mappings;

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::sampling::{Delay, KernelMap, Observed, UserStack};

use crate::{cores, tsc};
use mappings::{Mappings, Recorder};

/// How often each core is asked to reschedule. Beyond four cores they share this rate, since the
/// host pays for every wake-up.
const PERIOD: Duration = Duration::from_millis(5);
const CORES_AT_FULL_RATE: u32 = 4;
const DELAYS_KEPT: usize = 256;

pub fn kernel_map() -> KernelMap {
    let is_wanted = |line: &&str| {
        let mut fields = line.split(' ').skip(1);
        match fields.next().zip(fields.next()) {
            Some(("t" | "T" | "w" | "W", name)) => !name.starts_with("__pfx_"),
            Some((_, name)) => name.contains("_orc_unwind"),
            None => false,
        }
    };
    let iomem = read("/proc/iomem");
    let code = iomem.lines().find(|line| line.ends_with(": Kernel code"));
    let start = code.and_then(|line| line.trim().split('-').next());
    KernelMap {
        symbols: read("/proc/kallsyms")
            .split_inclusive('\n')
            .filter(is_wanted)
            .collect(),
        text_address: start.and_then(|start| u64::from_str_radix(start, 16).ok()),
    }
}

/// The user may have unmounted `/proc`, or built a kernel without one of its files.
fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

/// Each module's name and address.
fn modules() -> Vec<String> {
    let identify = |line: &str| {
        let fields = line.split(' ').enumerate();
        let constant = fields.filter(|&(index, field)| index == 0 || field.starts_with("0x"));
        constant.map(|(_, field)| field).collect()
    };
    read("/proc/modules").lines().map(identify).collect()
}

/// On one core.
type Seen = (Vec<Delay>, Mappings);

pub struct Observer {
    has_ended: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Result<Seen>>>,
    mappings: Mappings,
    modules: Vec<String>,
}

impl Observer {
    pub fn start(tsc_khz: u64) -> Result<Self> {
        tsc::set_khz(tsc_khz);
        let (cores, has_ended) = (cores::allowed()?, Arc::<AtomicBool>::default());
        let period = PERIOD * u32::try_from(cores.len())?.div_ceil(CORES_AT_FULL_RATE);
        let spawn = |core| {
            let (recorder, has_ended) = (Recorder::start(core), Arc::clone(&has_ended));
            thread::spawn(move || watch_core(core, period, recorder?, &has_ended))
        };
        Ok(Self {
            threads: cores.into_iter().map(spawn).collect(),
            has_ended,
            mappings: mappings::present(),
            modules: modules(),
        })
    }

    pub fn finish(mut self, stacks: &[UserStack]) -> Observed {
        self.has_ended.store(true, Ordering::Relaxed);
        let mut observed = Observed::default();
        for thread in self.threads {
            match thread.join().expect("a panic ends the agent") {
                Ok((delays, mappings)) => {
                    observed.delays.extend(delays);
                    self.mappings.extend(mappings);
                }
                Err(error) => observed.warnings.push(format!(
                    "the flame graph lacks some stalls and programs' names: {error:#}"
                )),
            }
        }
        observed.names = mappings::name(&self.mappings, stacks);
        observed.kernel = (modules() != self.modules).then(kernel_map);
        observed
    }
}

/// Wakes at top priority, as the soft-lockup watchdog does, and notes how late.
fn watch_core(
    core: usize,
    period: Duration,
    mut recorder: Recorder,
    has_ended: &AtomicBool,
) -> Result<Seen> {
    cores::move_to(core)?;
    take_top_priority()?;
    let cycles = u64::try_from(period.as_micros())? * tsc::khz() / 1000;
    let (mut delays, mut mappings) = (Vec::<Delay>::new(), Mappings::new());
    while !has_ended.load(Ordering::Relaxed) {
        let from = tsc::now() + cycles;
        thread::sleep(period);
        let to = tsc::now();
        if to > from + cycles / 8 {
            delays.push(Delay { core, from, to });
        }
        if delays.len() == 2 * DELAYS_KEPT {
            delays.sort_unstable_by_key(|delay| std::cmp::Reverse(delay.to - delay.from));
            delays.truncate(DELAYS_KEPT);
        }
        recorder.drain(&mut mappings);
    }
    Ok((delays, mappings))
}

fn take_top_priority() -> Result<()> {
    let top = libc::sched_param { sched_priority: 99 };
    // SAFETY: the call only reads `top`.
    let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &raw const top) };
    ensure!(result == 0, std::io::Error::last_os_error());
    Ok(())
}
