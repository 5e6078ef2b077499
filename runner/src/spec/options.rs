//! The flags that every experiment takes, and what they come to in a job.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Args};
use formats::job::{ClockConfig, Compression, Guest, Kernel, Memory, Sampling, VmConfig};
use formats::monitor::Monitor;
use serde::{Deserialize, Serialize};

use super::units::seconds;
use super::{GuestArgs, KernelChoice, Name, monitors};
use crate::parse;
use crate::results::ResultsDir;

#[derive(Clone, Debug, Default, Args, Serialize, Deserialize)]
#[command(next_help_heading = "Run")]
#[serde(default)]
pub struct Options {
    /// End the run after this long, boot included: seconds, or as in 90m or "1h 30m".
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    #[serde(with = "seconds")]
    pub timeout: Option<Duration>,

    #[arg(long = "monitor", value_name = "NAME[:INTERVAL]", value_parser = monitors::parse)]
    #[arg(help = format!("Sample one of {} each second of guest time. May be repeated", monitors::names()))]
    pub monitors: Vec<Monitor>,

    /// A few words to know the run by, in `runner status`, figures and reports.
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,

    #[command(flatten)]
    #[serde(skip)]
    pub results: ResultsDir,

    /// Turn transparent huge pages off for the workload.
    #[arg(long = "disable_thp", help_heading = "Memory")]
    pub disable_thp: bool,

    /// Use only what an unpatched kernel has: zswap and swap, and no hidden time.
    #[arg(long, help_heading = "Memory")]
    pub stock: bool,

    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestOptions,
}

/// The flags that leave the vCPUs' clocks apart. They are not a clap group, because flags may follow
/// a subcommand and groups do not go with them.
const UNSYNCHRONIZED: [&str; 3] = ["stock", "disable_tsc", "no_multicore_offsetting"];

/// The flags that mean nothing to a run with no guest.
#[derive(Clone, Debug, Default, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
pub struct GuestOptions {
    /// Give the guest real memory, which must fit in the host: the reference for other runs.
    #[arg(long, conflicts_with_all = ["stock", "zswap", "disable_zswap"], help_heading = "Memory")]
    pub roomy: bool,

    /// The share of the host's RAM that compressed memory may take [default: 50].
    #[arg(long, value_name = "PERCENT", help_heading = "Memory")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    pub zswap: Option<u8>,

    /// Compress nothing: send all memory that is not resident to swap.
    #[arg(
        long = "disable_zswap",
        conflicts_with = "zswap",
        help_heading = "Memory"
    )]
    pub disable_zswap: bool,

    /// Give the host back the memory that the guest frees. The guest's clock shows that work.
    #[arg(long = "free_page_reporting", conflicts_with_all = ["roomy", "restore"], help_heading = "Memory")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub free_page_reporting: bool,

    /// Use shadow paging, even if the host's processor can address the guest.
    #[arg(long = "disable_ept", help_heading = "Memory")]
    pub disable_ept: bool,

    /// Let the guest see the time that the host spends on it.
    #[arg(long = "disable_tsc", help_heading = "Clock")]
    pub disable_tsc: bool,

    /// Keep the vCPUs' clocks together. This is the default.
    #[arg(long = "multicore_offsetting", conflicts_with_all = UNSYNCHRONIZED, help_heading = "Clock")]
    pub multicore_offsetting: bool,

    /// Let the vCPUs' clocks drift apart without limit.
    #[arg(long = "no_multicore_offsetting", help_heading = "Clock")]
    pub no_multicore_offsetting: bool,

    /// How far two vCPUs' clocks may differ [default: 100 µs' worth; 8 ms' on an emulated host].
    #[arg(long = "drift_thresh", value_name = "CYCLES", conflicts_with_all = UNSYNCHRONIZED)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1_000_000_000_000), help_heading = "Clock")]
    pub drift_thresh: Option<u64>,

    /// The turn that vCPUs take while they contend. Longer is faster, and shorter is truer
    /// [default: 5000; 1000 on the counted clock; 25000 on nested KVM; 1000000 if emulated].
    #[arg(long, value_name = "NS", conflicts_with_all = UNSYNCHRONIZED, help_heading = "Clock")]
    #[arg(value_parser = clap::value_parser!(u64).range(250..=100_000_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quantum: Option<u64>,

    /// The same during the boot, which many vCPUs get through sooner in long turns [default: --quantum].
    #[arg(long = "boot_quantum", value_name = "NS", conflicts_with_all = UNSYNCHRONIZED)]
    #[arg(value_parser = clap::value_parser!(u64).range(250..=100_000_000), help_heading = "Clock")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_quantum: Option<u64>,

    /// How long a vCPU that waits for its turn spins before it sleeps [default: 10000].
    #[arg(long, value_name = "NS", conflicts_with_all = UNSYNCHRONIZED, help_heading = "Clock")]
    #[arg(value_parser = clap::value_parser!(u64).range(..=1_000_000_000))]
    pub delay: Option<u64>,

    /// Sample the vCPUs on the guest's clock, for a flame graph and the longest stalls.
    #[arg(long, conflicts_with_all = ["stock", "disable_tsc"], help_heading = "Clock")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flamegraph: bool,

    /// The guest time between those samples [default: 1009000; 101000 on the counted clock].
    #[arg(
        long = "sample_period",
        value_name = "NS",
        requires = "flamegraph",
        help_heading = "Clock"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(1_000..=1_000_000_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_period: Option<u64>,

    /// The guest's kernel: debian:VERSION, debian:latest, host, an installed name, or a .deb, a
    /// bzImage or a source tree [default: Debian's stable one, or the last that setup installed].
    #[arg(long, conflicts_with = "guest_kernel", help_heading = "Kernel")]
    pub kernel: Option<KernelChoice>,

    /// More options for a source tree, as `CONFIG_NAME=y` or `=m` lines.
    #[arg(long = "kernel_config", value_name = "FILE", help_heading = "Kernel")]
    pub kernel_config: Option<PathBuf>,

    /// As --kernel with a name, but a path is that of a bzImage on the host.
    #[arg(long = "guest_kernel", value_name = "NAME", help_heading = "Kernel")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub guest_kernel: Option<String>,

    /// More arguments for the guest's kernel. May be repeated.
    #[arg(long, value_name = "ARGS", help_heading = "Kernel")]
    pub append: Vec<String>,

    /// Fail the run if the guest's kernel reports a fault, such as a WARN, or is tainted.
    #[arg(long = "fail_on_kernel_warning", help_heading = "Kernel")]
    pub fail_on_kernel_warning: bool,

    /// Start from this snapshot on the host, in place of booting. The guest must have its shape.
    #[arg(long, value_name = "NAME", value_parser = parse::snapshot_name, help_heading = "Snapshots")]
    #[arg(conflicts_with_all = ["stock", "roomy", "kernel", "guest_kernel", "append"])]
    pub restore: Option<String>,

    /// Save the guest on the host under this name, once the workload has succeeded.
    #[arg(long, value_name = "NAME", value_parser = parse::snapshot_name, help_heading = "Snapshots")]
    #[arg(conflicts_with_all = ["stock", "roomy"])]
    pub save: Option<String>,
}

impl GuestOptions {
    pub fn uses_snapshots(&self) -> bool {
        self.restore.is_some() || self.save.is_some()
    }

    /// For `mut_args` on an experiment that has no guest.
    pub fn hide(arg: Arg) -> Arg {
        let own = Self::augment_args(clap::Command::default());
        let is_own = own.get_arguments().any(|own| own.get_id() == arg.get_id());
        arg.hide(is_own)
    }
}

impl Options {
    pub(super) fn guest(&self, shape: GuestArgs) -> Guest {
        // No `..`, so that the compiler asks what a new flag should do.
        let GuestOptions {
            roomy,
            zswap,
            disable_zswap,
            free_page_reporting,
            disable_ept,
            disable_tsc,
            multicore_offsetting: _,
            no_multicore_offsetting,
            drift_thresh,
            quantum,
            boot_quantum,
            delay,
            flamegraph,
            sample_period,
            kernel: _,
            kernel_config: _,
            guest_kernel,
            append,
            fail_on_kernel_warning: _,
            restore,
            save,
        } = self.guest.clone();
        let compression = if disable_zswap {
            Compression::Off
        } else {
            zswap.map_or(Compression::USUAL, Compression::PoolPercent)
        };
        let hiding = ClockConfig {
            drift_cycles: no_multicore_offsetting.then_some(0).or(drift_thresh),
            spin_ns: delay,
            quantum_ns: quantum,
            boot_quantum_ns: boot_quantum,
            boot_only: false,
            sampling: flamegraph.then_some(Sampling {
                period_ns: sample_period,
            }),
        };
        Guest {
            size: shape.size(),
            cores: shape.cores(),
            memory: match (roomy, self.stock) {
                (true, _) => Memory::Roomy,
                (_, true) => Memory::Stock { compression },
                _ => Memory::Store { compression },
            },
            hiding: (!self.stock && !disable_tsc).then_some(hiding),
            shadow_paging: disable_ept,
            kernel: Kernel {
                image: guest_kernel.filter(|name| name.starts_with('/')),
                args: append,
                ..Kernel::default()
            },
            swap: None,
            vm: VmConfig {
                evict_at_end: false,
                nodes: Vec::new(),
                dimms: Vec::new(),
                layers: Vec::new(),
                inputs: None,
                gdb_port: None,
                restore,
                save,
                counters: false,
                free_page_reporting,
                keep: None,
            },
        }
    }

    /// Adds the flags that the original puts in a run's name.
    pub(super) fn extend_name(&self, name: Name) -> Name {
        name.switch("stock", self.stock)
            .switch("roomy", self.guest.roomy)
            .switch("disable_zswap", self.guest.disable_zswap)
            .switch("multicore_offsetting", self.guest.multicore_offsetting)
            .part("zerosim_drift_threshold", self.guest.drift_thresh)
            .part("zerosim_delay", self.guest.delay)
            .part("quantum", self.guest.quantum)
    }
}
