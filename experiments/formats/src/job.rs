//! What the runner asks of a host. A run sees no setting that is not here.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::monitor::Monitor;
use crate::node::{Dimm, Node};
use crate::workload::Workload;

pub const FORMAT: u32 = 1;
/// The serial numbers by which the agent knows its disks. A layer's is followed by its index.
pub const SWAP_SERIAL: &str = "0sim-swap";
pub const MODULES_SERIAL: &str = "0sim-modules";
pub const LAYER_SERIAL: &str = "0sim-layer";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub format: u32,
    /// The name that the result files share. It ends in a unique run id.
    pub stem: String,
    /// `None` runs the workload on the host itself.
    pub guest: Option<Guest>,
    /// Transparent huge pages, wherever the workload runs.
    pub huge_pages: bool,
    /// The host builds a kernel meanwhile.
    pub busy_host: bool,
    pub warmup: Option<Workload>,
    pub workload: Workload,
    /// They run beside the workload, but not the warm-up.
    pub monitors: Vec<Monitor>,
    /// Files under `/proc/sys` or `/sys` and their values, wherever the workload runs.
    pub settings: Vec<(String, String)>,
    /// Host time for the whole run, boot included.
    pub timeout: Option<Duration>,
    /// Fail the run if the guest's kernel reports a fault or is tainted.
    pub fail_on_kernel_warning: bool,
    /// The variables whose values came from the runner's environment, and may be secrets.
    pub inherited_env: Vec<String>,
    /// The contents of `.params`.
    pub params: serde_json::Value,
}

impl Job {
    /// The job as it may be printed: without the values of inherited variables.
    pub fn redacted(&self) -> Job {
        let mut job = self.clone();
        let workloads = job.warmup.iter_mut().chain([&mut job.workload]);
        for env in workloads.filter_map(Workload::env_mut) {
            env.retain(|name, _| !self.inherited_env.contains(name));
        }
        job
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    pub size: Size,
    pub cores: u32,
    pub memory: Memory,
    /// `None` lets the guest see all of the host's time.
    pub hiding: Option<ClockConfig>,
    /// Use shadow paging even if the host's processor can address the guest.
    pub shadow_paging: bool,
    pub kernel: Kernel,
    /// The size of an empty, throw-away disk, whose serial number is [`SWAP_SERIAL`].
    pub swap: Option<Size>,
    pub vm: VmConfig,
}

/// The settings that reach the supervisor's QEMU as they are, with no planning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VmConfig {
    /// Empty for a guest that is one node.
    pub nodes: Vec<Node>,
    /// Memory that the guest can add to itself while it runs.
    pub dimms: Vec<Dimm>,
    /// File systems on the host, which the agent lays over the root disk.
    pub layers: Vec<String>,
    /// A tar archive on the host, which [`Workload::Prepare`] unpacks.
    pub inputs: Option<String>,
    /// Stop before the workload, for a debugger that comes to this port of the workstation.
    pub gdb_port: Option<u16>,
    /// The snapshot to start from, in place of booting.
    pub restore: Option<String>,
    /// The snapshot to make once the workload has succeeded.
    pub save: Option<String>,
    /// Let the guest use the processor's performance counters.
    pub counters: bool,
    /// Have the guest tell the host which of its memory is free.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub free_page_reporting: bool,
    /// Evict all of the guest's memory after the workload, so that all of it is compressed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub evict_at_end: bool,
    /// How long the guest stays once its run has ended.
    pub keep: Option<Duration>,
}

/// Whether `name` can be a file's, as a run's, a snapshot's or a service's is.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    (1..=200).contains(&name.len()) && name.chars().all(is_plain)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    /// A bzImage on the host; `None` for the one that setup chose last.
    pub image: Option<String>,
    /// They follow the usual arguments, and so override them.
    pub args: Vec<String>,
    /// The run needs this kernel, or another that has its option.
    pub needs: Option<OwnKernel>,
}

/// The guest kernels that are built from 0sim's own patches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnKernel {
    /// The host series alone, which has far memory and the counting of TLB misses.
    Plain,
    Instrumented,
    Cbmm,
}

impl OwnKernel {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Plain, Self::Instrumented, Self::Cbmm];
        all.into_iter().find(|own| own.name() == name)
    }

    /// What it is installed as.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "0sim",
            Self::Instrumented => "instrumented",
            Self::Cbmm => "cbmm",
        }
    }

    /// The line of `.config` that sets it apart.
    pub fn option(self) -> &'static str {
        match self {
            Self::Plain => "CONFIG_PAGETRAP=y",
            Self::Instrumented => "CONFIG_MM_STUDY=y",
            Self::Cbmm => "CONFIG_MM_ECON=y",
        }
    }
}

/// What backs the guest's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Memory {
    /// The patched kernel's store.
    Store { compression: Compression },
    /// Anonymous memory, zswap and swap.
    Stock { compression: Compression },
    /// Anonymous memory that fits in the host and is faulted in before boot.
    Roomy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    /// Memory that is not resident goes to swap as it is.
    Off,
    /// Compressed pages may take this share of the host's RAM.
    PoolPercent(u8),
}

impl Compression {
    pub const USUAL: Self = Self::PoolPercent(50);
}

/// How the host's time is hidden from the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockConfig {
    /// How far vCPUs may drift apart: zero for no limit, `None` for what suits the host.
    pub drift_cycles: Option<u64>,
    /// How long a vCPU that waits for its turn spins; `None` for what suits the host.
    pub spin_ns: Option<u64>,
    /// The shortest turn; `None` for what suits the host.
    pub quantum_ns: Option<u64>,
    /// The same until the guest has booted; `None` for no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_quantum_ns: Option<u64>,
    /// Hiding ends before the workload. vCPUs that share a processor are slow to boot without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub boot_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
}

/// How the vCPUs are sampled for a flame graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sampling {
    /// Of guest time; `None` for what suits the host.
    pub period_ns: Option<u64>,
}
