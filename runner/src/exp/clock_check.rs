//! Measures what the host's page faults do to a guest's clock.

use std::time::Duration;

use formats::Size;
use formats::workload::{Drift, Faults, Workload};
use serde::Serialize;

use crate::harness::params::{in_gib, in_seconds};
use crate::harness::{self, Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("check").required(true))]
pub struct ClockCheck {
    /// The guest's memory, best several times the host's: GiB, or as in 512M, 64G or 1.5T.
    #[arg(value_name = "VMSIZE", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,

    /// The guest's cores.
    #[arg(value_parser = harness::cores)]
    cores: u32,

    /// Time the host's faults, and a sleep and the timer beside a thread that causes them.
    #[arg(long, group = "check")]
    faults: bool,

    /// Pass timestamps between the cores while one faults, for seconds or as in 250ms.
    #[arg(long, value_name = "TIME", group = "check", value_parser = harness::time)]
    #[serde(serialize_with = "in_seconds")]
    drift: Option<Duration>,

    /// The memory to fault in [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(serialize_with = "in_gib")]
    size: Option<Size>,
}

impl Experiment for ClockCheck {
    const NUMBER: Option<u32> = None;

    fn design(&self) -> Design {
        let size = self.size;
        let (name, workload) = match self.drift {
            Some(duration) => ("clock_drift", Workload::Drift(Drift { size, duration })),
            None => ("clock_faults", Workload::Faults(Faults { size })),
        };
        let name = (Name::workload(name).size("vm_size", Some(self.vm_size)))
            .part("cores", (self.cores > 1).then_some(self.cores));
        Design::in_guest(self.vm_size, self.cores, name, workload)
    }
}
