//! Workloads and flags that several experiments share.

use formats::monitor::{Monitor, Source};
use formats::workload::{Cg, CgClass, Matrix, Pattern, Redis, Sampling, Touch};

use super::prelude::*;

const HOUR: Duration = Duration::from_secs(3600);
const SHORTEST_RUN: Duration = Duration::from_secs(10);

/// The guest of exp00007 and exp00008.
#[derive(Default, clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::defaulting_to("2048"))]
pub struct CaseStudyGuest {
    #[command(flatten)]
    #[serde(flatten)]
    pub shape: GuestArgs,

    /// First touch all of the guest's memory with zeros.
    #[arg(short, long)]
    pub warmup: bool,

    /// Print help. The original gives `-h` to memhog.
    #[arg(long, action = clap::ArgAction::Help)]
    #[serde(skip)]
    help: Option<bool>,
}

impl CaseStudyGuest {
    pub fn extend_name(&self, name: Name) -> Name {
        name.size("vm_size", self.shape.vm_size)
            .part("cores", self.shape.cores)
    }

    /// Both case studies keep the guest's `/proc/meminfo` from before the workload.
    pub fn running(&self, workload: Workload, name: Name, options: &Options) -> RunSpec {
        tuned(RunSpec::in_guest(options, self.shape, name, workload))
            .warmup(self.warmup.then(|| warmup(None)))
            .monitor(Monitor::once(Source::file("/proc/meminfo"), "guest_mem"))
    }
}

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
pub struct Snapshots {
    /// The time between redis's snapshots [default: 300 s for each TiB, from 2 s to 300 s].
    #[arg(long = "snapshot_interval", value_name = "TIME", value_parser = parse::time)]
    #[serde(with = "seconds")]
    snapshot_interval: Option<Duration>,
}

impl Snapshots {
    pub fn redis(&self, size: Option<Size>, vm_size: Size) -> Redis {
        let usual = Duration::from_secs(300);
        let usual = per_tib(usual, vm_size).clamp(Duration::from_secs(2), usual);
        Redis {
            size,
            snapshot_interval: self.snapshot_interval.unwrap_or(usual),
            eager: false,
        }
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize)]
pub struct Class {
    /// CG's class, from S, W and A to E [default: by the guest's size].
    #[arg(long)]
    pub class: Option<CgClass>,
}

impl Class {
    pub fn of(&self, vm_size: Size) -> CgClass {
        self.class.unwrap_or(CgClass::for_guest(vm_size))
    }

    /// CG over and over: for `duration`, or else six hours for each 2 TiB.
    pub fn repeated(&self, vm_size: Size, duration: Option<Duration>) -> Workload {
        Workload::Cg(Cg {
            class: self.of(vm_size),
            duration: duration.unwrap_or(per_tib(3 * HOUR, vm_size).max(SHORTEST_RUN)),
            repeat: true,
        })
    }
}

pub fn matrix(size: Option<Size>, vm_size: Size, duration: Option<Duration>) -> Workload {
    let duration = duration.unwrap_or(per_tib(HOUR, vm_size).max(SHORTEST_RUN));
    Workload::Matrix(Matrix { size, duration })
}

/// Touches `size`, or all that is available, and records nothing.
pub fn warmup(size: Option<Size>) -> Workload {
    let sampling = Sampling::Off;
    Workload::Touch(Touch {
        sampling,
        ..touch(size, false)
    })
}

/// Stores a zero or a counter in each page, and records evenly spaced times.
pub fn touch(size: Option<Size>, is_counter: bool) -> Touch {
    let pattern = if is_counter {
        Pattern::Counter
    } else {
        Pattern::Zeros
    };
    Touch {
        size,
        pattern,
        prefault: false,
        sampling: Sampling::Even,
    }
}

/// Adds the kernel settings that the run's workload needs.
pub fn tuned(spec: RunSpec) -> RunSpec {
    // A snapshot forks a process that has most of memory.
    let forking = |spec: RunSpec| spec.set("/proc/sys/vm/overcommit_memory", 1);
    match spec.job.workload {
        Workload::Redis(_) => forking(spec),
        // Compaction could otherwise move locked pages, which a driver's are safe from.
        Workload::Mix(_) => forking(spec).set("/proc/sys/vm/compact_unevictable_allowed", 0),
        _ => spec,
    }
}

fn per_tib(time: Duration, size: Size) -> Duration {
    time.mul_f64(size.bytes() as f64 / formats::size::TIB as f64)
}
