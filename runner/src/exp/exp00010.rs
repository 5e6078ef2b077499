//! The guests' workloads on the host itself: what their timings should come to.

use formats::Size;
use formats::workload::{Memcached, Pattern, Sampling, TimeLoop, Touch, Workload};
use serde::Serialize;

use super::exp00002::Region;
use crate::harness::params::in_gib;
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
pub struct BareMetal {
    #[command(subcommand)]
    #[serde(flatten)]
    app: App,
}

#[derive(clap::Subcommand, Serialize)]
#[command(rename_all = "snake_case")]
#[serde(untagged)]
enum App {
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
        let name = |app| Name::workload("bare_metal").label("app", app);
        match self.app {
            App::TimeLoop { n } => Design::on_host(
                name("time_loop").part("n", Some(n)),
                Workload::TimeLoop(TimeLoop { readings: n }),
            ),
            App::LocalityMemAccess { n, ref region } => Design::on_host(
                (name("locality_mem_access").part("n", Some(n))).size("size", region.size),
                region.workload(n, 1),
            ),
            App::TimeMmapTouch { size, counter, .. } => {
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
            App::Memcached { size } => Design::on_host(
                name("memcached").size("size", Some(size)),
                Workload::Memcached(Memcached { size: Some(size) }),
            ),
        }
    }
}
