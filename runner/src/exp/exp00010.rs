//! The guests' workloads on the host itself: what their timings should come to. And CBMM's
//! workloads of one process, there or in a guest.

use anyhow::Result;
use formats::Size;
use formats::job::Job;
use formats::workload::{Memcached, Pattern, Sampling, TimeLoop, Touch, Workload};
use serde::Serialize;

use super::exp00002::Region;
use super::policy::{Flags, Single};
use crate::error::usage;
use crate::harness::params::in_gib;
use crate::harness::{self, Design, Experiment, Name};
use crate::remote::Host;

#[derive(clap::Args, Serialize)]
pub struct BareMetal {
    #[command(subcommand)]
    #[serde(flatten)]
    app: App,

    #[command(flatten)]
    #[serde(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand, Serialize)]
#[serde(untagged)]
enum App {
    #[command(flatten)]
    Baseline(Baseline),
    #[command(flatten)]
    Cbmm(Single),
}

#[derive(clap::Subcommand, Serialize)]
#[command(rename_all = "snake_case")]
#[serde(untagged)]
enum Baseline {
    /// Read the TSC in a loop.
    TimeLoop {
        /// How many readings.
        #[arg(value_parser = harness::repetitions)]
        n: u64,
    },
    /// Time stores to 8 pages in turn, then to random pages.
    LocalityMemAccess {
        /// How many accesses of each kind.
        #[arg(value_parser = harness::repetitions)]
        n: u64,
        #[command(flatten)]
        #[serde(flatten)]
        region: Region,
    },
    /// Store a byte in every page of a new mapping.
    #[command(group = clap::ArgGroup::new("pattern").required(true))]
    TimeMmapTouch {
        /// How much to touch: GiB, or as in 512M, 64G or 1.5T.
        #[serde(serialize_with = "in_gib")]
        size: Size,
        /// Store zeros.
        #[arg(short, long, group = "pattern")]
        zeros: bool,
        /// Store a counter.
        #[arg(short, long, group = "pattern")]
        counter: bool,
    },
    /// Fill memcached with values of 512 KiB.
    Memcached {
        /// How much to fill: GiB, or as in 512M, 64G or 1.5T.
        #[serde(serialize_with = "in_gib")]
        size: Size,
    },
}

impl Experiment for BareMetal {
    const NUMBER: Option<u32> = Some(10);

    fn design(&self) -> Design {
        match &self.app {
            App::Baseline(baseline) => baseline.design(),
            App::Cbmm(single) => self.flags.design(single.name(), single.app()),
        }
    }

    fn refine(&self, job: &mut Job) -> Result<()> {
        match &self.app {
            App::Baseline(_) if self.flags == Flags::default() => Ok(()),
            App::Baseline(_) => Err(usage(
                "this workload runs on the host as it is; leave out CBMM's flags and --vm_size, \
                 or use exp00000 or exp00002",
            )),
            App::Cbmm(single) => single.check().and(self.flags.refine(job)).map_err(usage),
        }
    }

    fn supply(&self, host: &Host, job: &mut Job) -> Result<()> {
        match &self.app {
            App::Baseline(_) => Ok(()),
            App::Cbmm(single) => self.flags.supply(single.files()?, host, job),
        }
    }
}

impl Baseline {
    fn design(&self) -> Design {
        let name = |app| Name::workload("bare_metal").label("app", app);
        match *self {
            Self::TimeLoop { n } => Design::on_host(
                name("time_loop").part("n", Some(n)),
                Workload::TimeLoop(TimeLoop { readings: n }),
            ),
            Self::LocalityMemAccess { n, ref region } => Design::on_host(
                (name("locality_mem_access").part("n", Some(n))).size("size", region.size),
                region.workload(n, 1),
            ),
            Self::TimeMmapTouch { size, counter, .. } => {
                let (label, pattern) = match counter {
                    true => ("counter", Pattern::Counter),
                    false => ("zeros", Pattern::Zeros),
                };
                Design::on_host(
                    (name("time_mmap_touch").size("size", Some(size))).label("pattern", label),
                    Workload::Touch(Touch {
                        size: Some(size),
                        pattern,
                        prefault: false,
                        sampling: Sampling::Even,
                    }),
                )
            }
            Self::Memcached { size } => Design::on_host(
                name("memcached").size("size", Some(size)),
                Workload::Memcached(Memcached { size: Some(size) }),
            ),
        }
    }
}
