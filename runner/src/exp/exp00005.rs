//! How well NAS CG's own data compresses.

use std::time::Duration;

use formats::Size;
use formats::monitor::{Monitor, Source};
use formats::workload::{Cg, Workload};
use serde::Serialize;

use super::workloads::{self, Class};
use crate::harness::params::{in_gib, in_seconds};
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
pub struct NasCg {
    /// Stop iterating after this much guest time, if CG has not ended: seconds, or as in 90m.
    #[arg(value_parser = harness::time)]
    #[serde(serialize_with = "in_seconds")]
    duration: Duration,

    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(value_name = "VMSIZE", default_value = "2048", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,

    /// The guest's cores.
    #[arg(short = 'C', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = harness::cores)]
    cores: u32,

    /// First touch all of the guest's memory with zeros.
    #[arg(short, long)]
    warmup: bool,

    #[command(flatten)]
    #[serde(flatten)]
    class: Class,
}

impl Experiment for NasCg {
    const NUMBER: Option<u32> = Some(5);

    fn design(&self) -> Design {
        let class = self.class.of(self.vm_size);
        let name = Name::workload(&format!("nas_cg_class_{class:?}").to_lowercase())
            .size("vm_size", Some(self.vm_size))
            .part("cores", Some(self.cores));
        let workload = Workload::Cg(Cg {
            class,
            duration: self.duration,
            repeat: false,
        });
        let vmstat = Source::file("/proc/vmstat");
        Design::in_guest(self.vm_size, self.cores, name, workload)
            .warmup(self.warmup.then(|| workloads::warmup(None)))
            .monitor(Monitor::every(Duration::from_secs(1), vmstat, "vmstat"))
    }
}
