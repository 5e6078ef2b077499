//! How long the kernel takes to initialise its `struct page`s, by the number of threads.

use formats::Size;
use formats::workload::{MemInit, Workload};
use serde::Serialize;

use crate::harness::params::in_gib;
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
pub struct BootInit {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(value_name = "VMSIZE", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,

    /// The guest's cores.
    #[arg(value_parser = harness::cores)]
    cores: u32,

    /// Use a thread for each DIV cores, and at least one.
    #[arg(value_name = "DIV", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(required_unless_present = "no_ktask", conflicts_with = "no_ktask")]
    ktask_div: Option<u32>,

    /// Use one thread, as Linux did before ktask.
    #[arg(long = "no_ktask")]
    no_ktask: bool,
}

impl Experiment for BootInit {
    const NUMBER: Option<u32> = Some(6);

    fn design(&self) -> Design {
        let (name, threads) = match self.ktask_div {
            Some(div) => ("ktask_boot_mem_init", (self.cores / div).max(1)),
            None => ("boot_mem_init", 1),
        };
        let name = (Name::workload(name).size("vm_size", Some(self.vm_size)))
            .part("cores", Some(self.cores))
            .part("ktask_div", self.ktask_div);
        let workload = Workload::MemInit(MemInit { threads });
        let mut design = Design::in_guest(self.vm_size, self.cores, name, workload);
        design
            .kernel
            .args
            .push(format!("mm_study.meminit_threads={threads}"));
        design.kernel.timed_boot = true;
        design.instrumented("markm_instrument_ktask")
    }
}
