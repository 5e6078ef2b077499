//! How free memory fragments under a workload.

use std::time::Duration;

use formats::Size;
use formats::monitor::{Monitor, Source};
use formats::workload::{Memcached, Memhog, Redis, Workload};
use serde::Serialize;

use super::workloads::{self, Class, Machine, Snapshots};
use crate::harness::params::{in_gib, in_seconds};
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
#[command(disable_help_flag = true, group = clap::ArgGroup::new("app").required(true))]
#[command(mut_arg("class", |arg| {
    arg.conflicts_with_all(["memcached", "memhog", "redis", "matrix", "mix"])
}))]
#[command(mut_arg("snapshot_interval", |arg| {
    arg.conflicts_with_all(["memcached", "cg", "memhog", "matrix"])
}))]
pub struct Fragmentation {
    /// The guest time between samples of /proc/buddyinfo: seconds, or as in 250ms.
    #[arg(value_name = "INTERVAL", value_parser = workloads::interval)]
    #[serde(serialize_with = "in_seconds")]
    stats_interval: Duration,

    /// Fill memcached.
    #[arg(short, long, group = "app")]
    memcached: bool,

    /// Run NAS CG over and over.
    #[arg(short, long, group = "app")]
    cg: bool,

    /// Touch all of memory and give it back, ten times.
    #[arg(short = 'h', long, group = "app")]
    memhog: bool,

    /// Fill redis, while it takes snapshots.
    #[arg(short, long, group = "app")]
    redis: bool,

    /// Multiply matrices, as a map-reduce.
    #[arg(short = 'M', long, alias = "metis", group = "app")]
    matrix: bool,

    /// Run redis, the multiplication and a pinned memhog at once.
    #[arg(short = 'x', long, group = "app")]
    mix: bool,

    /// Populate memory as it is mapped. This needs setup00001.
    #[arg(long)]
    eager: bool,

    /// How much to fill [default: all that the guest has available].
    #[arg(short, long, conflicts_with = "cg")]
    #[serde(serialize_with = "in_gib")]
    size: Option<Size>,

    /// How long CG or the multiplication goes on [default: 3 hours or 1 for each TiB].
    #[arg(long, value_name = "TIME", value_parser = harness::time)]
    #[arg(conflicts_with_all = ["memcached", "memhog", "redis", "mix"])]
    #[serde(serialize_with = "in_seconds")]
    duration: Option<Duration>,

    #[command(flatten)]
    #[serde(flatten)]
    class: Class,

    #[command(flatten)]
    #[serde(flatten)]
    snapshots: Snapshots,

    #[command(flatten)]
    #[serde(flatten)]
    machine: Machine,
}

impl Experiment for Fragmentation {
    const NUMBER: Option<u32> = Some(7);

    fn design(&self) -> Design {
        let (size, vm_size, eager) = (self.size, self.machine.vm_size, self.eager);
        let redis = Redis {
            eager,
            ..self.snapshots.redis(size, vm_size)
        };
        let (app, workload) = match self {
            Self {
                memcached: true, ..
            } => ("Memcached", Workload::Memcached(Memcached { size })),
            Self { cg: true, .. } => ("Cg", self.class.repeated(vm_size, self.duration)),
            Self { memhog: true, .. } => ("Memhog", Workload::Memhog(Memhog { size, rounds: 10 })),
            Self { redis: true, .. } => ("Redis", Workload::Redis(redis)),
            Self { mix: true, .. } => ("Mix", Workload::Mix(redis)),
            _ => (
                "MatrixMult2",
                workloads::matrix(size, vm_size, self.duration),
            ),
        };
        let name = (Name::workload("fragmentation").label("app", app))
            .switch("warmup", self.machine.warmup)
            .switch("eager", eager);
        let buddyinfo = Source::file("/proc/buddyinfo");
        let design = (self.machine.design(self.machine.name(name), workload))
            .monitor(Monitor::once(Source::file("/proc/meminfo"), "guest_mem"))
            .monitor(Monitor::every(self.stats_interval, buddyinfo, "out"));
        match eager {
            true => (design.instrumented("markm_instrumented"))
                .set("/sys/module/mm_study/parameters/eager_paging", 1),
            false => design,
        }
    }
}
