//! A run's `.json`. Fields may be added, never changed: a reader defaults those that it misses.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::far_memory::Breakdown;
use crate::sampling::Profile;

pub const FORMAT: u32 = 1;
pub const EXTENSION: &str = "json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub format: u32,
    pub outcome: Outcome,
    /// Why the run did not complete.
    pub failure: Option<Failure>,
    pub warnings: Vec<String>,
    /// The first line of each fault that the guest's kernel reported, and its taint.
    pub kernel_warnings: Vec<String>,
    /// Zero if the workload ran on the host itself.
    pub guest_bytes: u64,
    pub host_bytes: u64,
    /// All that the host spent on memory that was not resident, tables included.
    pub stored_bytes_peak: u64,
    pub spilled_bytes_peak: u64,
    /// Bytes evicted over the bytes that they came to; absent if nothing was compressed.
    pub compression_ratio: Option<f64>,
    /// What each further TiB cost as the run filled its memory; absent if it filled too little.
    pub growth_bytes_per_tib: Option<u64>,
    /// How much the host would hold at that rate, swap included.
    pub largest_fill_bytes: Option<u64>,
    /// The size of the snapshot that the run saved, if it did.
    pub snapshot_bytes: Option<u64>,
    /// The delayed faults on far memory, at the first point of a sweep.
    pub page_faults: Option<u64>,
    pub page_fault_breakdown: Option<Breakdown>,
    pub tsc_khz: u64,
    /// The workload's length on the host's clock.
    pub wall_seconds: f64,
    /// The workload's length on the guest's clock.
    pub guest_seconds: f64,
    /// From the kernel's start to init's, on the guest's clock.
    pub boot_seconds: Option<f64>,
    /// How the guest was left by `--keep`.
    pub kept: Option<Kept>,
    /// Present after `--flamegraph`.
    pub profile: Option<Profile>,
    pub clock: Clock,
    pub stored: Stored,
    pub fidelity: Fidelity,
    pub machine: Platform,
    /// What the workload did and checked.
    pub workload: BTreeMap<String, serde_json::Value>,
    /// The extensions of the run's files.
    pub files: Vec<String>,
}

impl Summary {
    /// Wall time for each second of guest time.
    pub fn slowdown(&self) -> Option<f64> {
        (self.guest_seconds > 0.0).then(|| self.wall_seconds / self.guest_seconds)
    }

    /// The entries of a fact that is a list. There are none if it is absent or of another kind.
    pub fn listed<T: DeserializeOwned>(&self, fact: &str) -> Vec<T> {
        let list = self.workload.get(fact).map(Vec::deserialize);
        list.and_then(Result::ok).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    #[default]
    Failed,
    TimedOut,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    Running,
    /// It crashed or hung, and only a debugger can reach it.
    Paused,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub blame: Blame,
    pub message: String,
}

/// What has to change for the run to succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    Request,
    Host,
    Workload,
}

impl Blame {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            blame: self,
            message: message.into(),
        }
    }
}

/// What the host's cycles are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    #[default]
    Hardware,
    /// Real time, on a host that is itself a guest. The outer hypervisor's work cannot be hidden.
    Nested,
    /// Real time, on an emulated processor.
    Emulated,
    /// Instructions of an emulated processor.
    Counted,
}

impl Clock {
    pub fn is_emulated(self) -> bool {
        matches!(self, Self::Emulated | Self::Counted)
    }

    /// What a reader of timings taken on this clock should know.
    pub fn caveat(self) -> Option<&'static str> {
        match self {
            Self::Hardware => None,
            Self::Nested => Some(
                "The host is itself a virtual machine: timings include its hypervisor's work, \
                 which cannot be hidden",
            ),
            Self::Emulated | Self::Counted => Some(
                "The host is emulated: timings show how software scales, not how fast a processor is",
            ),
        }
    }
}

/// The parts of `stored_bytes_peak`, and figures to check it against, all from the same moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    /// The store's peak, or zswap's pool.
    pub pool_bytes: u64,
    pub qemu_page_table_bytes: u64,
    pub kvm_page_table_bytes: u64,
    pub vmalloc_bytes: u64,
    /// Not a part: the growth of the kernel's memory in `/proc/meminfo`, less resident guest memory.
    pub meminfo_bytes: u64,
    /// Not a part: QEMU's anonymous memory, which without the store includes the guest's.
    pub qemu_anonymous_bytes: u64,
}

impl Stored {
    pub fn total(&self) -> u64 {
        self.pool_bytes
            + self.qemu_page_table_bytes
            + self.kvm_page_table_bytes
            + self.vmalloc_bytes
    }
}

/// How far the guest's timings can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fidelity {
    /// Reasons to distrust them. A sound run has none.
    pub marks: Vec<String>,
    pub hiding: bool,
    /// During the workload, on the vCPU that had the most hidden.
    pub hidden_seconds: f64,
    pub slowdown: Option<f64>,
    /// During the workload, on all vCPUs.
    pub exits: u64,
    /// The calibrated cost of an exit that the host cannot see.
    pub exit_cycles: u64,
    /// The same during the boot, as measured in a tiny VM beforehand.
    pub boot_exit_cycles: u64,
    /// The same for a page fault, and for an interrupt of the host's, which that VM also measured.
    pub fault_exit_cycles: u64,
    pub interrupt_exit_cycles: u64,
    /// The median of what an exit still costs the guest.
    pub residue_cycles: u64,
    pub drift_limit_cycles: u64,
    pub max_drift_cycles: u64,
    /// The length of a turn while vCPUs are in contact.
    pub quantum_cycles: u64,
    /// During the workload, the time in which contact between vCPUs may have been misplaced.
    pub uncertain_seconds: f64,
    /// That time's share of the guest's.
    pub uncertain_share: f64,
    /// From the firmware's start to the agent's, on the guest's clock.
    pub boot_guest_seconds: f64,
    /// As `uncertain_seconds`, for the boot.
    pub boot_uncertain_seconds: f64,
    /// Host time that vCPUs were shown. It is zero, except in the results of earlier releases.
    pub forced_cycles: u64,
    pub forced_share: f64,
    /// A sleep of one second in the guest, measured on its TSC.
    pub sleep_seconds: Option<f64>,
    pub clock_source_before: Option<String>,
    pub clock_source_after: Option<String>,
    /// Lines of the guest's log that report a stall.
    pub stalls: Vec<String>,
}

/// What the run ran on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub host_kernel: String,
    pub guest_kernel: String,
    pub cores: u32,
    /// The host's processors that the vCPUs were pinned to; none if there were too few.
    pub pinned_to: Vec<usize>,
    /// The guest's mode for transparent huge pages, before the workload.
    pub huge_pages: Option<String>,
    /// The guest's `MemTotal`.
    pub usable_bytes: u64,
    /// What its kernel had allocated for itself after the boot, by the names in `/proc/meminfo`.
    pub kernel_bytes: BTreeMap<String, u64>,
    pub shadow_paging: bool,
    pub phys_bits: u32,
    /// The sizes of the pieces that guest memory was split into.
    pub backend_bytes: Vec<u64>,
    /// Each way in which the guest's boot differs from a real server's, by name.
    pub departures: Vec<String>,
    pub qemu_command: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_and_newer_summaries_are_read() {
        let text = r#"{"format": 1, "outcome": "timed_out", "clock": "counted", "later": []}"#;
        let summary: Summary = serde_json::from_str(text).unwrap();
        assert_eq!(
            (summary.outcome, summary.clock),
            (Outcome::TimedOut, Clock::Counted)
        );
        assert_eq!(summary.slowdown(), None);
    }
}
