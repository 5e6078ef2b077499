//! The flags that every experiment takes.

use std::path::PathBuf;
use std::time::Duration;

use formats::job::{Compression, Hiding, Kernel, Memory, is_plain_name};
use formats::paths;
use serde::Serialize;

pub const DEFAULT_RESULTS_DIR: &str = "results";

#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct Options {
    #[command(flatten)]
    #[serde(flatten)]
    pub memory: MemoryOptions,

    #[command(flatten)]
    #[serde(flatten)]
    pub clock: ClockOptions,

    #[command(flatten)]
    #[serde(flatten)]
    pub kernel: GuestKernelOptions,

    /// End the run after this long, boot included: seconds, or as in 90m or "1h 30m".
    #[arg(long, value_name = "TIME", value_parser = time, help_heading = "Run")]
    #[serde(serialize_with = "super::params::in_seconds")]
    pub timeout: Option<Duration>,

    /// Start from this snapshot on the host, in place of booting. The guest must have its shape.
    #[arg(long, value_name = "NAME", value_parser = snapshot, help_heading = "Snapshots")]
    #[arg(conflicts_with_all = ["stock", "roomy", "guest_kernel", "append"])]
    pub restore: Option<String>,

    /// Save the guest on the host under this name, once the workload has succeeded.
    #[arg(long, value_name = "NAME", value_parser = snapshot, help_heading = "Snapshots")]
    #[arg(conflicts_with_all = ["stock", "roomy"])]
    pub save: Option<String>,

    /// Check the request and print it as a job, without touching any machine.
    #[arg(long = "dry_run", help_heading = "Run")]
    #[serde(skip)]
    pub dry_run: bool,

    /// Start the run, print its name and leave; `runner attach` comes back to it.
    #[arg(long, help_heading = "Run")]
    #[serde(skip)]
    pub detach: bool,

    /// Where to copy the results.
    #[arg(
        long = "results_dir",
        value_name = "DIR",
        default_value = DEFAULT_RESULTS_DIR,
        help_heading = "Run"
    )]
    #[serde(skip)]
    pub results_dir: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize)]
#[command(next_help_heading = "Memory")]
pub struct MemoryOptions {
    /// Use only what an unpatched kernel has: zswap and swap, and no hidden time.
    #[arg(long)]
    pub stock: bool,

    /// Give the guest real memory, which must fit in the host: the reference for other runs.
    #[arg(long, conflicts_with_all = ["stock", "zswap", "disable_zswap"])]
    pub roomy: bool,

    /// The share of the host's RAM that compressed memory may take [default: 50].
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    pub zswap: Option<u8>,

    /// Compress nothing: send all memory that is not resident to swap.
    #[arg(long = "disable_zswap", conflicts_with = "zswap")]
    pub disable_zswap: bool,

    /// Use shadow paging, even if the host's processor can address the guest.
    #[arg(long = "disable_ept")]
    pub disable_ept: bool,

    /// Turn transparent huge pages off for the workload.
    #[arg(long = "disable_thp")]
    pub disable_thp: bool,
}

/// Not a group, since these flags may follow a subcommand and clap's groups do not go with them.
const UNSYNCHRONIZED: [&str; 3] = ["stock", "disable_tsc", "no_multicore_offsetting"];

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize)]
#[command(next_help_heading = "Clock")]
pub struct ClockOptions {
    /// Let the guest see the time that the host spends on it.
    #[arg(long = "disable_tsc")]
    pub disable_tsc: bool,

    /// Keep the vCPUs' clocks together. This is the default.
    #[arg(long = "multicore_offsetting", conflicts_with_all = UNSYNCHRONIZED)]
    pub multicore_offsetting: bool,

    /// Let the vCPUs' clocks drift apart without limit.
    #[arg(long = "no_multicore_offsetting")]
    pub no_multicore_offsetting: bool,

    /// How far two vCPUs' clocks may differ [default: 100 µs' worth; 1 ms' on an emulated host].
    #[arg(long = "drift_thresh", value_name = "CYCLES")]
    #[arg(conflicts_with_all = UNSYNCHRONIZED)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1_000_000_000_000))]
    pub drift_thresh: Option<u64>,

    /// How long a vCPU that is too far ahead spins before it sleeps [default: 10000].
    #[arg(long, value_name = "NS", conflicts_with_all = UNSYNCHRONIZED)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=1_000_000_000))]
    pub delay: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize)]
#[command(next_help_heading = "Kernel")]
pub struct GuestKernelOptions {
    /// A kernel that setup00001 or setup00002 installed, `default`, or the absolute path of a
    /// bzImage on the host [default: the last one installed].
    #[arg(long = "guest_kernel", value_name = "NAME")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub guest_kernel: Option<String>,

    /// More arguments for the guest's kernel. May be repeated.
    #[arg(long, value_name = "ARGS")]
    pub append: Vec<String>,

    /// Fail the run if the guest's kernel reports a fault, such as a WARN, or is tainted.
    #[arg(long = "fail_on_kernel_warning")]
    pub fail_on_kernel_warning: bool,
}

impl GuestKernelOptions {
    pub(super) fn amend(&self, mut kernel: Kernel) -> Kernel {
        let image = |name: &String| match name.starts_with('/') {
            true => name.clone(),
            false => paths::guest_kernel(name),
        };
        kernel.image = self.guest_kernel.as_ref().map(image).or(kernel.image);
        kernel.args.extend_from_slice(&self.append);
        kernel
    }
}

impl Options {
    /// No flags, and results in `results_dir`.
    pub fn plain(results_dir: PathBuf) -> Self {
        let (memory, clock, kernel) = Default::default();
        Self {
            memory,
            clock,
            kernel,
            timeout: None,
            restore: None,
            save: None,
            dry_run: false,
            detach: false,
            results_dir,
        }
    }

    pub(super) fn need_a_guest(&self) -> bool {
        let of_guest = MemoryOptions {
            stock: false,
            disable_thp: false,
            ..self.memory
        };
        of_guest != MemoryOptions::default()
            || self.clock != ClockOptions::default()
            || self.kernel != GuestKernelOptions::default()
    }

    pub(super) fn backing(&self) -> Memory {
        let compression = match self.memory.disable_zswap {
            true => Compression::Off,
            false => (self.memory.zswap).map_or(Compression::USUAL, Compression::PoolPercent),
        };
        match self.memory {
            MemoryOptions { roomy: true, .. } => Memory::Roomy,
            MemoryOptions { stock: true, .. } => Memory::Stock { compression },
            _ => Memory::Store { compression },
        }
    }

    pub(super) fn hiding(&self) -> Option<Hiding> {
        let clock = &self.clock;
        let unlimited = clock.no_multicore_offsetting.then_some(0);
        let hiding = Hiding {
            drift_cycles: unlimited.or(clock.drift_thresh),
            spin_ns: clock.delay,
        };
        (!self.memory.stock && !clock.disable_tsc).then_some(hiding)
    }
}

/// For `mut_args` on an experiment with no guest: hides the flags that need one, and lets the
/// others follow a subcommand.
pub fn without_guest(arg: clap::Arg) -> clap::Arg {
    match (arg.get_id().as_str(), arg.get_help_heading()) {
        ("stock" | "disable_thp", _) | (_, Some("Run")) => arg.global(true),
        (_, Some("Memory" | "Clock" | "Snapshots" | "Kernel")) => arg.hide(true),
        _ => arg,
    }
}

/// For `mut_args`: lets flags follow a subcommand as well as precede it.
pub fn anywhere(arg: clap::Arg) -> clap::Arg {
    let is_flag = !arg.is_positional();
    arg.global(is_flag)
}

fn snapshot(name: &str) -> Result<String, &'static str> {
    let name = is_plain_name(name).then(|| name.into());
    name.ok_or("a snapshot stays on the host, under a name of letters, digits, - and _")
}

/// For `value_parser`: a length of time.
pub fn time(text: &str) -> Result<Duration, String> {
    match text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
    {
        Ok(Duration::ZERO) => Err("a time must be more than zero".into()),
        result => result.map_err(|_| "write seconds, or a time such as 90m or \"1h 30m\"".into()),
    }
}
