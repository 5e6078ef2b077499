//! Fills a guest's memory, and times the filling from beginning to end.

use std::time::Duration;

use anyhow::Result;
use formats::Size;
use formats::workload::{Memcached, Pattern, Sampling, Touch, Workload};
use serde::{Deserialize, Serialize};

use super::workloads::{self, Snapshots};
use super::{Experiment, Id};
use crate::parse;
use crate::spec::units::{gib, seconds};
use crate::spec::{GuestArgs, Name, Options, RunSpec};

#[derive(clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional)]
pub struct Fill {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    #[command(flatten)]
    #[serde(flatten)]
    pub filler: Filler,

    /// How much to fill [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(with = "gib")]
    pub size: Option<Size>,
}

const NOT_TOUCHES: [&str; 3] = ["memcached", "redis", "matrix"];

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("app").required(true))]
#[command(mut_arg("snapshot_interval", |arg| {
    arg.conflicts_with_all(["zeros", "counter", "memcached", "matrix"])
}))]
pub struct Filler {
    /// Store a zero in every page.
    #[arg(short, long, group = "app")]
    pub zeros: bool,

    /// Store a counter in every page.
    #[arg(short, long, group = "app")]
    pub counter: bool,

    /// Fill memcached with values of 512 KiB.
    #[arg(short, long, group = "app")]
    pub memcached: bool,

    /// Fill redis with values of 512 KiB, while it takes snapshots.
    #[arg(short, long, group = "app")]
    pub redis: bool,

    /// Multiply matrices, as a map-reduce.
    #[arg(short = 'M', long, alias = "metis", group = "app")]
    pub matrix: bool,

    /// First touch as much memory with zeros, untimed.
    #[arg(short, long)]
    pub warmup: bool,

    /// Fault the pages in before touching them.
    #[arg(short, long, conflicts_with_all = NOT_TOUCHES)]
    pub prefault: bool,

    /// Write a line for every page touched, even past a million.
    #[arg(long = "every_sample", conflicts_with_all = NOT_TOUCHES)]
    pub every_sample: bool,

    /// How long to multiply for [default: an hour for each TiB, and at least 10 s].
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    #[arg(conflicts_with_all = ["zeros", "counter", "memcached", "redis"])]
    #[serde(with = "seconds")]
    pub duration: Option<Duration>,

    #[command(flatten)]
    #[serde(flatten)]
    pub snapshots: Snapshots,
}

impl Filler {
    /// What the original calls it as an app, and as a program.
    pub(super) fn names(&self) -> (&'static str, &'static str) {
        match self {
            Filler {
                memcached: true, ..
            } => ("Memcached", "memcached_gen_data"),
            Filler { redis: true, .. } => ("Redis", "redis_gen_data"),
            Filler { matrix: true, .. } => ("MatrixMult2", "matrix_mult2"),
            _ => ("TimeMmapTouch", "time_mmap_touch"),
        }
    }

    fn workload(&self, size: Option<Size>, vm_size: Size) -> Workload {
        match self {
            Filler {
                memcached: true, ..
            } => Workload::Memcached(Memcached { size }),
            Filler { redis: true, .. } => Workload::Redis(self.snapshots.redis(size, vm_size)),
            Filler { matrix: true, .. } => workloads::matrix(size, vm_size, self.duration),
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

impl Filler {
    pub fn zeros() -> Self {
        Self {
            zeros: true,
            ..Self::default()
        }
    }

    pub fn memcached() -> Self {
        Self {
            memcached: true,
            ..Self::default()
        }
    }
}

impl Fill {
    /// Fills all that the guest has available.
    pub fn new(vm_size: Size, cores: u32, filler: Filler) -> Self {
        let guest = GuestArgs::new(vm_size, cores);
        Self {
            guest,
            filler,
            size: None,
        }
    }

    /// `name` is what comes before the sizes.
    pub(super) fn describe_as(&self, name: Name, options: &Options) -> RunSpec {
        let Self {
            guest,
            ref filler,
            size,
        } = *self;
        let name = name
            .size("vm_size", guest.vm_size)
            .part("cores", guest.several_cores())
            .size("size", size);
        let spec = RunSpec::in_guest(options, guest, name, filler.workload(size, guest.size()));
        workloads::tuned(spec).warmup(filler.warmup.then(|| workloads::warmup(size)))
    }
}

impl Experiment for Fill {
    const ID: Id = Id::Number(0);
    const EXAMPLES: &[&str] = &["exp00000 lab sim 64 1 -m"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let name = Name::workload("bmk").label("app", self.filler.names().0);
        Ok(self.describe_as(name, options))
    }
}
