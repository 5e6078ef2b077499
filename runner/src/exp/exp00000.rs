//! Fills a guest's memory, and times the filling from beginning to end.

use std::time::Duration;

use formats::Size;
use formats::workload::{Memcached, Pattern, Sampling, Touch, Workload};
use serde::Serialize;

use super::workloads::{self, Snapshots};
use crate::harness::params::{in_gib, in_seconds};
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
pub struct Fill {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(value_name = "VMSIZE", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,

    /// The guest's cores.
    #[arg(value_parser = harness::cores)]
    cores: u32,

    #[command(flatten)]
    #[serde(flatten)]
    pub(super) app: App,

    /// How much to fill [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(serialize_with = "in_gib")]
    size: Option<Size>,
}

const NOT_TOUCHES: [&str; 3] = ["memcached", "redis", "matrix"];

#[derive(Clone, Default, clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("app").required(true))]
#[command(mut_arg("snapshot_interval", |arg| {
    arg.conflicts_with_all(["zeros", "counter", "memcached", "matrix"])
}))]
pub struct App {
    /// Store a zero in every page.
    #[arg(short, long, group = "app")]
    zeros: bool,

    /// Store a counter in every page.
    #[arg(short, long, group = "app")]
    counter: bool,

    /// Fill memcached with values of 512 KiB.
    #[arg(short, long, group = "app")]
    memcached: bool,

    /// Fill redis with values of 512 KiB, while it takes snapshots.
    #[arg(short, long, group = "app")]
    redis: bool,

    /// Multiply matrices, as a map-reduce.
    #[arg(short = 'M', long, alias = "metis", group = "app")]
    matrix: bool,

    /// First touch as much memory with zeros, untimed.
    #[arg(short, long)]
    warmup: bool,

    /// Fault the pages in before touching them.
    #[arg(short, long, conflicts_with_all = NOT_TOUCHES)]
    prefault: bool,

    /// Write a line for every page touched, even past a million.
    #[arg(long = "every_sample", conflicts_with_all = NOT_TOUCHES)]
    every_sample: bool,

    /// How long to multiply for [default: an hour for each TiB, and at least 10 s].
    #[arg(long, value_name = "TIME", value_parser = harness::time)]
    #[arg(conflicts_with_all = ["zeros", "counter", "memcached", "redis"])]
    #[serde(serialize_with = "in_seconds")]
    duration: Option<Duration>,

    #[command(flatten)]
    #[serde(flatten)]
    snapshots: Snapshots,
}

impl App {
    /// What the original calls it as an app, and as a program.
    pub(super) fn names(&self) -> (&'static str, &'static str) {
        match self {
            App {
                memcached: true, ..
            } => ("Memcached", "memcached_gen_data"),
            App { redis: true, .. } => ("Redis", "redis_gen_data"),
            App { matrix: true, .. } => ("MatrixMult2", "matrix_mult2"),
            _ => ("TimeMmapTouch", "time_mmap_touch"),
        }
    }

    fn workload(&self, size: Option<Size>, vm_size: Size) -> Workload {
        match self {
            App {
                memcached: true, ..
            } => Workload::Memcached(Memcached { size }),
            App { redis: true, .. } => Workload::Redis(self.snapshots.redis(size, vm_size)),
            App { matrix: true, .. } => workloads::matrix(size, vm_size, self.duration),
            _ => Workload::Touch(Touch {
                size,
                pattern: if self.counter {
                    Pattern::Counter
                } else {
                    Pattern::Zeros
                },
                prefault: self.prefault,
                sampling: if self.every_sample {
                    Sampling::Every
                } else {
                    Sampling::Even
                },
            }),
        }
    }
}

impl Fill {
    /// On one core.
    pub(super) fn new(vm_size: Size, size: Option<Size>, app: App) -> Self {
        Self {
            vm_size,
            cores: 1,
            app,
            size,
        }
    }

    /// The same as `VMSIZE 1 -m`.
    pub fn memcached(vm_size: Size) -> Self {
        Self::new(
            vm_size,
            None,
            App {
                memcached: true,
                ..App::default()
            },
        )
    }

    /// `name` is what comes before the sizes.
    pub(super) fn design_as(&self, name: Name) -> Design {
        let Self {
            vm_size,
            cores,
            size,
            ref app,
        } = *self;
        let name = (name.size("vm_size", Some(vm_size)))
            .part("cores", (cores > 1).then_some(cores))
            .size("size", size);
        let design = Design::in_guest(vm_size, cores, name, app.workload(size, vm_size));
        workloads::tuned(design).warmup(app.warmup.then(|| workloads::warmup(size)))
    }
}

impl Experiment for Fill {
    const NUMBER: Option<u32> = Some(0);

    fn design(&self) -> Design {
        self.design_as(Name::workload("bmk").label("app", self.app.names().0))
    }
}
