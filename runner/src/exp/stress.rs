//! Checks that a host gives its guest back every byte, whatever the data.

use anyhow::Result;
use formats::Size;
use formats::job::Job;
use formats::workload::{Integrity, Workload};
use serde::Serialize;

use crate::harness::params::in_gib;
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
pub struct Stress {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(value_name = "VMSIZE", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,
    /// The guest's cores, each of which writes.
    #[arg(value_parser = harness::cores)]
    cores: u32,
    /// How much to write [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(serialize_with = "in_gib")]
    size: Option<Size>,
    /// Decides the data and the order of writing.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Write only random bytes, so that the host has to spill them.
    #[arg(long)]
    incompressible: bool,
}

impl Experiment for Stress {
    const NUMBER: Option<u32> = None;

    fn design(&self) -> Design {
        let name = Name::workload("stress").size("vm_size", Some(self.vm_size));
        let workload = Workload::Integrity(Integrity {
            size: self.size,
            seed: self.seed,
            incompressible: self.incompressible,
            lasting: false,
        });
        Design::in_guest(self.vm_size, self.cores, name, workload)
    }

    fn refine(&self, job: &mut Job) -> Result<()> {
        if let (Workload::Integrity(settings), Some(guest)) = (&mut job.workload, &job.guest) {
            settings.lasting = guest.outfit.save.is_some() || guest.outfit.restore.is_some();
        }
        Ok(())
    }
}
