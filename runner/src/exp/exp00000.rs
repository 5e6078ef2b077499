//! Fills a guest's memory, and times the filling from beginning to end.

use formats::Size;
use formats::workload::{Memcached, Pattern, Sampling, Touch, Workload};
use serde::Serialize;

use crate::harness::params::in_gib;
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("app").required(true))]
pub struct Fill {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(value_name = "VMSIZE", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,

    /// The guest's cores.
    #[arg(value_parser = harness::cores)]
    cores: u32,

    /// Store a zero in every page.
    #[arg(short, long, group = "app")]
    zeros: bool,

    /// Store a counter in every page.
    #[arg(short, long, group = "app")]
    counter: bool,

    /// Fill memcached with values of 512 KiB.
    #[arg(short, long, group = "app")]
    pub(super) memcached: bool,

    /// How much to fill [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(serialize_with = "in_gib")]
    size: Option<Size>,

    /// First touch as much memory with zeros, untimed.
    #[arg(short, long)]
    warmup: bool,

    /// Fault the pages in before touching them.
    #[arg(short, long, conflicts_with = "memcached")]
    prefault: bool,

    /// Write a line for every page touched, even past a million.
    #[arg(long = "every_sample", conflicts_with = "memcached")]
    every_sample: bool,
}

impl Fill {
    /// The same as `VMSIZE 1 -m`.
    pub fn memcached(vm_size: Size) -> Self {
        Self {
            vm_size,
            cores: 1,
            zeros: false,
            counter: false,
            memcached: true,
            size: None,
            warmup: false,
            prefault: false,
            every_sample: false,
        }
    }

    /// `name` is what comes before the sizes.
    pub(super) fn design_as(&self, name: Name) -> Design {
        let Self {
            vm_size,
            cores,
            size,
            ..
        } = *self;
        let touch = |pattern, prefault, sampling| {
            Workload::Touch(Touch {
                size,
                pattern,
                prefault,
                sampling,
            })
        };
        let pattern = if self.counter {
            Pattern::Counter
        } else {
            Pattern::Zeros
        };
        let sampling = if self.every_sample {
            Sampling::Every
        } else {
            Sampling::Even
        };
        let workload = match self.memcached {
            true => Workload::Memcached(Memcached { size }),
            false => touch(pattern, self.prefault, sampling),
        };
        let name = (name.size("vm_size", Some(vm_size)))
            .part("cores", (cores > 1).then_some(cores))
            .size("size", size);
        let warmup = touch(Pattern::Zeros, false, Sampling::Off);
        Design::in_guest(vm_size, cores, name, workload).warmup(self.warmup.then_some(warmup))
    }
}

impl Experiment for Fill {
    const NUMBER: Option<u32> = Some(0);

    fn design(&self) -> Design {
        let app = if self.memcached {
            "Memcached"
        } else {
            "TimeMmapTouch"
        };
        self.design_as(Name::workload("bmk").label("app", app))
    }
}
