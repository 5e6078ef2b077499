//! Merging QEMU's dirty bitmaps, which take 96 MiB for each TiB of guest and hold only ones.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};

use super::knobs::{Knob, Setting};
use super::procfs::Stats;

const KSM: &str = "/sys/kernel/mm/ksm";

fn knob(name: &str) -> Knob {
    Knob::File(format!("{KSM}/{name}").into())
}

/// KSM is not ours to turn on beside another virtual machine, whose memory it would merge too.
pub fn is_usable(has_guests: bool) -> bool {
    knob("run")
        .read()
        .is_ok_and(|run| run == "1" || !has_guests)
}

pub fn settings() -> [Setting; 2] {
    [("sleep_millisecs", "0"), ("run", "1")].map(|(name, value)| (knob(name), value.into()))
}

/// Offers all of this process's private memory, and that of the program that it becomes.
pub fn offer_memory() -> io::Result<()> {
    // SAFETY: the request takes only numbers.
    match unsafe { libc::prctl(libc::PR_SET_MEMORY_MERGE, 1_u64, 0_u64, 0_u64, 0_u64) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Waits until what has been offered is merged, and then stops KSM taking the guest's processor.
pub fn finish(limit: Duration) -> Result<()> {
    /// The one under way, one to find that a page does not change, and one to merge it.
    const SCANS: u64 = 3;

    let scans = || anyhow::Ok(knob("full_scans").read()?.parse::<u64>()?);
    let (start, first) = (Instant::now(), scans()?);
    while scans()? < first + SCANS {
        ensure!(
            start.elapsed() < limit,
            "KSM does not get through QEMU's memory"
        );
        thread::sleep(Duration::from_millis(50));
    }
    fs::write(knob("run").path(), "0").context("cannot stop KSM")
}

/// What merging has saved of a process's resident memory, less KSM's own records of it.
pub fn saved_bytes(pid: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/ksm_stat")).unwrap_or_default();
    Stats::new("ksm_stat", stat).or_zero("ksm_process_profit")
}
