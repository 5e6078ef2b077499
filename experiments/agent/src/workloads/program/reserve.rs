//! Outliving a command that takes all of the guest's memory, in order to report on it.

use anyhow::Result;
use formats::size::MIB;

use crate::memory::Mapping;
use crate::procfs;

/// A distribution's kernel holds back several MiB of what is freed, in watermarks and per-CPU lists.
const RESERVE_BYTES: u64 = 24 * MIB;
const OOM_SCORE: &str = "/proc/self/oom_score_adj";
/// Not -1000, since a kernel that has nothing left to kill panics.
const LAST_CHOICE: i16 = -999;

/// Memory to hold while a command runs. Killing a command that has filled a tmpfs frees nothing,
/// and its results still have to be collected.
pub fn memory() -> Result<Mapping> {
    Mapping::new(RESERVE_BYTES, true)
}

/// While it lasts, the OOM killer takes any other process before this one. A child would inherit
/// that, so it must come after the child has started.
pub struct OomShield(String);

impl OomShield {
    pub fn raise() -> Result<Self> {
        let before = std::fs::read_to_string(OOM_SCORE)?;
        procfs::set(OOM_SCORE, LAST_CHOICE)?;
        Ok(Self(before))
    }
}

impl Drop for OomShield {
    fn drop(&mut self) {
        // The command may have unmounted /proc.
        let _ = procfs::set(OOM_SCORE, self.0.trim());
    }
}
