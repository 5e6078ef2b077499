//! Transparent huge pages: seeing that a workload gets them, and recording how many it got.

use std::fs;

use anyhow::{Result, ensure};
use formats::kernel;
use formats::size::MIB;
use formats::sysfs::THP;

use crate::procfs::{self, Stats};
use crate::sink::Sink;

/// With less memory, Linux clears every flag of huge pages, whatever its command line says.
const SMALL_GUEST_BYTES: u64 = 512 * MIB;

/// `None` if the kernel has no huge pages.
pub fn mode() -> Option<String> {
    let text = fs::read_to_string(format!("{THP}/enabled")).ok()?;
    Some(kernel::setting_value(&text).into())
}

/// Gives a small guest the settings that a larger one boots with.
pub fn enable_in_small_guest() -> Result<()> {
    let is_small = Stats::meminfo()?.get("MemTotal")? < SMALL_GUEST_BYTES;
    let asked = kernel::huge_page_mode(&fs::read_to_string("/proc/cmdline")?);
    if let Some(asked @ ("always" | "madvise")) = asked.as_deref()
        && is_small
        && mode().as_deref() == Some("never")
    {
        for (name, value) in [
            ("defrag", "madvise"),
            ("khugepaged/defrag", "1"),
            ("use_zero_page", "1"),
            ("enabled", asked),
        ] {
            procfs::set(&format!("{THP}/{name}"), value)?;
        }
    }
    Ok(())
}

/// Fails if a process has turned huge pages off for itself, as some servers do unless told not to.
pub fn require_allowed(name: &str, pid: u32) -> Result<()> {
    let status = Stats::status(pid)?;
    let has_opted_out = status.get("THP_enabled").is_ok_and(|enabled| enabled == 0);
    ensure!(
        !has_opted_out || mode().is_none_or(|mode| mode == "never"),
        "{name} has turned huge pages off for itself; add --disable_thp to run it without them"
    );
    Ok(())
}

/// Records a process's `AnonHugePages`, if the kernel can tell.
pub fn record(pid: u32, sink: &mut Sink) -> Result<()> {
    match Stats::read(&format!("/proc/{pid}/smaps_rollup")) {
        Ok(memory) => sink.fact("anon_huge_bytes", memory.get("AnonHugePages")?),
        Err(_) => Ok(()),
    }
}
