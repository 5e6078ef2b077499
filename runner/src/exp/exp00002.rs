//! Times the smallest things that a guest does: reading its clock, and storing a byte.

use formats::size::MIB;
use formats::workload::{Locality, TimeLoop};

use super::prelude::*;
use super::workloads;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("app").required(true))]
#[command(mut_args = GuestArgs::defaulting_to("1024"))]
pub struct Latency {
    /// How many readings, or how many accesses of each kind by each thread.
    #[arg(value_parser = parse::repetitions)]
    pub n: u64,

    /// Read the TSC in a loop.
    #[arg(short, long = "time_loop", group = "app")]
    #[arg(conflicts_with_all = ["size", "seed"])]
    pub time_loop: bool,

    /// Time stores to 8 pages in turn, then to random pages.
    #[arg(short, long, group = "app")]
    pub locality: bool,

    /// The same, from this many pinned threads at once.
    #[arg(short = 'L', long, group = "app")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub threads: Option<u32>,

    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// First touch half of the guest's memory with zeros, untimed.
    #[arg(short, long)]
    pub warmup: bool,

    #[command(flatten)]
    #[serde(flatten)]
    pub region: Region,
}

/// Where the locality workload stores.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Region {
    /// Each thread's region [default: 4G, or as much as there is room for].
    #[arg(short, long)]
    #[serde(with = "gib")]
    pub size: Option<Size>,

    /// Decides the random pages.
    #[arg(long, default_value_t = Region::USUAL_SEED)]
    pub seed: u64,
}

impl Region {
    const USUAL_SEED: u64 = 1;

    pub fn new(size: Option<Size>) -> Self {
        let seed = Self::USUAL_SEED;
        Self { size, seed }
    }

    pub fn workload(&self, accesses: u64, threads: u32) -> Workload {
        Workload::Locality(Locality {
            accesses,
            threads,
            size: self.size,
            seed: self.seed,
        })
    }
}

impl Latency {
    /// `n` accesses of each kind to a region of this size, or with none, `n` readings of the TSC.
    pub fn new(guest: GuestArgs, n: u64, region: Option<Size>) -> Self {
        Self {
            n,
            time_loop: region.is_none(),
            locality: region.is_some(),
            threads: None,
            guest,
            warmup: false,
            region: Region::new(region),
        }
    }
}

impl Experiment for Latency {
    const ID: Id = Id::Number(2);
    const EXAMPLES: &[&str] = &["exp00002 lab sim 100000 -l -v 8"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let (n, threads) = (self.n, self.threads.unwrap_or(1));
        let (name, workload) = if self.time_loop {
            ("time_loop", Workload::TimeLoop(TimeLoop { readings: n }))
        } else {
            ("locality_mem_access", self.region.workload(n, threads))
        };
        let warmup = workloads::warmup(Some(Size::mib(self.guest.size().bytes() / MIB / 2)));
        let name = Name::workload(name)
            .part("n", Some(n))
            .part("threads", (threads > 1).then_some(threads))
            .size("vm_size", self.guest.vm_size)
            .size("size", self.region.size);
        Ok(RunSpec::in_guest(options, self.guest, name, workload)
            .warmup(self.warmup.then_some(warmup)))
    }
}
