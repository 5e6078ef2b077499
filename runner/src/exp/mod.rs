//! The experiments, one a file.

pub mod clock_check;
pub mod exp00000;
pub mod exp00002;
pub mod exp00009;
pub mod exp00010;
pub mod stress;

use crate::harness::{self, Request};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fill a guest's memory with memcached, or by touching every page, and time it.
    Exp00000(harness::Command<exp00000::Fill>),
    /// Time a guest's clock readings, or its local and scattered memory accesses.
    Exp00002(harness::Command<exp00002::Latency>),
    /// Do as exp00000 does, while the host builds a kernel.
    Exp00009(harness::Command<exp00009::BusyFill>),
    /// Run the same workloads on the host itself, with no guest.
    #[command(mut_args = harness::without_guest)]
    Exp00010(harness::Command<exp00010::BareMetal>),
    /// Measure what the host's page faults do to a guest's clock.
    #[command(name = "clock_check")]
    ClockCheck(harness::Command<clock_check::ClockCheck>),
    /// Overwrite a guest's memory from all cores and the disk, and check every byte.
    Stress(harness::Command<stress::Stress>),
}

impl Command {
    pub fn request(&self) -> &dyn Request {
        match self {
            Self::Exp00000(command) => command,
            Self::Exp00002(command) => command,
            Self::Exp00009(command) => command,
            Self::Exp00010(command) => command,
            Self::ClockCheck(command) => command,
            Self::Stress(command) => command,
        }
    }
}
