//! Times the smallest things that a guest does: reading its clock, and storing a byte.

use formats::Size;
use formats::size::MIB;
use formats::workload::{Locality, TimeLoop, Workload};
use serde::Serialize;

use super::workloads;
use crate::harness::params::in_gib;
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("app").required(true))]
pub struct Latency {
    /// How many readings, or how many accesses of each kind by each thread.
    #[arg(value_parser = harness::repetitions)]
    n: u64,

    /// Read the TSC in a loop.
    #[arg(short, long = "time_loop", group = "app")]
    #[arg(conflicts_with_all = ["size", "seed"])]
    time_loop: bool,

    /// Time stores to 8 pages in turn, then to random pages.
    #[arg(short, long, group = "app")]
    locality: bool,

    /// The same, from this many pinned threads at once.
    #[arg(short = 'L', long, group = "app")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1024))]
    threads: Option<u32>,

    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(short, long = "vm_size", value_name = "SIZE", default_value = "1024")]
    #[arg(value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,

    /// The guest's cores.
    #[arg(short = 'C', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = harness::cores)]
    cores: u32,

    /// First touch half of the guest's memory with zeros, untimed.
    #[arg(short, long)]
    warmup: bool,

    #[command(flatten)]
    #[serde(flatten)]
    region: Region,
}

/// Where the locality workload stores.
#[derive(clap::Args, Serialize)]
pub struct Region {
    /// Each thread's region [default: 4G, or as much as there is room for].
    #[arg(short, long)]
    #[serde(serialize_with = "in_gib")]
    pub size: Option<Size>,

    /// Decides the random pages.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl Region {
    pub fn workload(&self, accesses: u64, threads: u32) -> Workload {
        Workload::Locality(Locality {
            accesses,
            threads,
            size: self.size,
            seed: self.seed,
        })
    }
}

impl Experiment for Latency {
    const NUMBER: Option<u32> = Some(2);

    fn design(&self) -> Design {
        let (n, threads) = (self.n, self.threads.unwrap_or(1));
        let (name, workload) = match self.time_loop {
            true => ("time_loop", Workload::TimeLoop(TimeLoop { readings: n })),
            false => ("locality_mem_access", self.region.workload(n, threads)),
        };
        let warmup = workloads::warmup(Some(Size::mib(self.vm_size.bytes() / MIB / 2)));
        let name = (Name::workload(name).part("n", Some(n)))
            .part("threads", (threads > 1).then_some(threads))
            .size("vm_size", Some(self.vm_size))
            .size("size", self.region.size);
        Design::in_guest(self.vm_size, self.cores, name, workload)
            .warmup(self.warmup.then_some(warmup))
    }
}
