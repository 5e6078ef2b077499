//! Workloads and flags that several experiments share.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use formats::Size;
use formats::workload::{Cg, CgClass, Matrix, Pattern, Redis, Sampling, Touch, Workload};
use serde::Serialize;

use crate::harness::params::{in_gib, in_seconds};
use crate::harness::{self, Design, Name};

const HOUR: Duration = Duration::from_secs(3600);
const SHORTEST_RUN: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// The guest of the case studies.
#[derive(clap::Args, Serialize)]
pub struct Machine {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(short, long = "vm_size", value_name = "SIZE", default_value = "2048")]
    #[arg(value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    pub vm_size: Size,

    /// The guest's cores.
    #[arg(short = 'C', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = harness::cores)]
    pub cores: u32,

    /// First touch all of the guest's memory with zeros.
    #[arg(short, long)]
    pub warmup: bool,

    /// Print help.
    #[arg(long, action = clap::ArgAction::Help)]
    #[serde(skip)]
    help: Option<bool>,
}

impl Machine {
    pub fn name(&self, name: Name) -> Name {
        (name.size("vm_size", Some(self.vm_size))).part("cores", Some(self.cores))
    }

    pub fn design(&self, name: Name, workload: Workload) -> Design {
        let design = Design::in_guest(self.vm_size, self.cores, name, workload);
        tuned(design).warmup(self.warmup.then(|| warmup(None)))
    }
}

#[derive(Clone, Default, clap::Args, Serialize)]
pub struct Snapshots {
    /// The time between redis's snapshots [default: 300 s for each TiB, from 2 s to 300 s].
    #[arg(long = "snapshot_interval", value_name = "TIME", value_parser = harness::time)]
    #[serde(serialize_with = "in_seconds")]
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

#[derive(clap::Args, Serialize)]
pub struct Class {
    /// CG's class, from S, W and A to E [default: by the guest's size].
    #[arg(long)]
    class: Option<CgClass>,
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
    Workload::Touch(Touch {
        size,
        pattern: Pattern::Zeros,
        prefault: false,
        sampling: Sampling::Off,
    })
}

/// Adds the settings that the design's workload needs of the kernel.
pub fn tuned(design: Design) -> Design {
    // A snapshot forks a process that has most of memory.
    let forking = |design: Design| design.set("/proc/sys/vm/overcommit_memory", 1);
    match design.workload {
        Workload::Redis(_) => forking(design),
        // Compaction could otherwise move locked pages, which a driver's are safe from.
        Workload::Mix(_) => forking(design).set("/proc/sys/vm/compact_unevictable_allowed", 0),
        _ => design,
    }
}

/// For `value_parser`: the time between samples.
pub fn interval(text: &str) -> Result<Duration> {
    let interval = harness::time(text).map_err(|error| anyhow!(error))?;
    ensure!(
        interval >= SHORTEST_INTERVAL,
        "samples must be at least 10ms apart"
    );
    Ok(interval)
}

/// For `value_parser`.
pub fn share(text: &str) -> Result<f64> {
    let share = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    share.context("write a share from 0 to 1")
}

fn per_tib(time: Duration, size: Size) -> Duration {
    time.mul_f64(size.bytes() as f64 / formats::size::TIB as f64)
}
