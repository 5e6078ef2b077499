//! The time stamp counter, which is the only clock that workloads read.

use std::arch::asm;
use std::sync::OnceLock;
use std::time::Duration;

static KHZ: OnceLock<u64> = OnceLock::new();

/// Reads the counter once earlier instructions have completed.
#[inline(always)]
pub fn now() -> u64 {
    let (low, high): (u64, u64);
    // SAFETY: these instructions only set the two registers. Leaving out `nomem` keeps the
    // compiler from moving the memory accesses under test across the reading.
    unsafe { asm!("lfence", "rdtsc", out("rax") low, out("rdx") high, options(nostack)) };
    high << 32 | low
}

pub fn since(start: u64) -> u64 {
    now().saturating_sub(start)
}

/// The host knows the counter's rate, and sends it with each workload.
pub fn set_khz(khz: u64) {
    KHZ.get_or_init(|| khz);
}

pub fn khz() -> u64 {
    *KHZ.get().expect("the rate is set before a workload starts")
}

pub fn duration(cycles: u64) -> Duration {
    Duration::from_secs_f64(cycles as f64 / (khz() as f64 * 1e3))
}
