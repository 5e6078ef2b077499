//! The guests' workloads on the host itself: what their timings should come to. And any
//! application under a policy, there or in a guest.

use formats::workload::{Memcached, TimeLoop};

use super::exp00002::Region;
use super::policy::{AppCommand, Flags};
use super::prelude::*;
use super::workloads;

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct BareMetal {
    #[command(subcommand)]
    #[serde(flatten)]
    pub workload: Choice,

    #[command(flatten)]
    #[serde(flatten)]
    pub flags: Flags,
}

#[derive(Clone, clap::Subcommand, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Choice {
    #[command(flatten)]
    Baseline(Baseline),
    #[command(flatten)]
    Policy(AppCommand),
}

#[derive(Clone, clap::Subcommand, Serialize, Deserialize)]
#[command(rename_all = "snake_case")]
#[serde(tag = "app", rename_all = "snake_case")]
pub enum Baseline {
    /// Read the TSC in a loop.
    TimeLoop {
        /// How many readings.
        #[arg(value_parser = parse::repetitions)]
        n: u64,
    },
    /// Time stores to 8 pages in turn, then to random pages.
    LocalityMemAccess {
        /// How many accesses of each kind.
        #[arg(value_parser = parse::repetitions)]
        n: u64,
        #[command(flatten)]
        #[serde(flatten)]
        region: Region,
    },
    /// Store a byte in every page of a new mapping.
    #[command(group = clap::ArgGroup::new("pattern").required(true))]
    TimeMmapTouch {
        /// How much to touch: GiB, or as in 512M, 64G or 1.5T.
        #[serde(with = "gib")]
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
        #[serde(with = "gib")]
        size: Size,
    },
}

impl Experiment for BareMetal {
    const ID: Id = Id::Number(10);
    const EXAMPLES: &[&str] = &[
        "exp00010 lab sim time_mmap_touch 512M -z",
        "exp00010 lab sim --smaps_periodic thp_ubmk 512M",
        "exp00010 lab sim --vm_size 64 --pftrace --fragmentation 100 memcachedycsb 1 --op_count 50000",
        "exp00010 lab sim --hawkeye mongodb --op_count 5000",
        "exp00010 lab sim --thp_huge_addr_ranges 0x7fffe0000000 0x7ffff0000000 --end xz 16M",
        "exp00010 lab sim --vm_size 2 --hawkeye gups 256M",
        "exp00010 lab sim --smaps_periodic command -- sort /usr/bin/redis-server -o sorted",
    ];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        match &self.workload {
            Choice::Baseline(baseline) => {
                ensure!(
                    self.flags == Flags::default(),
                    "this workload runs on the host as it is; leave out CBMM's flags and --vm_size, \
                     or use exp00000 or exp00002"
                );
                let (name, workload) = baseline.describe();
                RunSpec::on_host(options, name, workload)
            }
            Choice::Policy(app) => app.describe(&self.flags, options),
        }
    }
}

impl From<Baseline> for BareMetal {
    fn from(baseline: Baseline) -> Self {
        Self {
            workload: Choice::Baseline(baseline),
            flags: Flags::default(),
        }
    }
}

impl Baseline {
    pub fn touch_zeros(size: Size) -> Self {
        Self::TimeMmapTouch {
            size,
            zeros: true,
            counter: false,
        }
    }

    fn describe(&self) -> (Name, Workload) {
        let name = |app| Name::workload("bare_metal").label("app", app);
        match *self {
            Self::TimeLoop { n } => (
                name("time_loop").part("n", Some(n)),
                Workload::TimeLoop(TimeLoop { readings: n }),
            ),
            Self::LocalityMemAccess { n, ref region } => {
                let name = name("locality_mem_access").part("n", Some(n));
                (name.size("size", region.size), region.workload(n, 1))
            }
            Self::TimeMmapTouch { size, counter, .. } => {
                let name = name("time_mmap_touch")
                    .size("size", Some(size))
                    .label("pattern", if counter { "counter" } else { "zeros" });
                (name, Workload::Touch(workloads::touch(Some(size), counter)))
            }
            Self::Memcached { size } => (
                name("memcached").size("size", Some(size)),
                Workload::Memcached(Memcached { size: Some(size) }),
            ),
        }
    }
}
