//! The experiments, one a file.

pub mod clock_check;
pub mod exp00000;
pub mod exp00001;
pub mod exp00002;
pub mod exp00003;
pub mod exp00004;
pub mod exp00005;
pub mod exp00006;
pub mod exp00007;
pub mod exp00008;
pub mod exp00009;
pub mod exp00010;
pub mod exp00011;
pub mod exp00012;
pub mod exp00013;
pub mod exp00014;
pub mod policy;
pub mod stress;
mod subject;
mod workloads;

use crate::harness::{self, Request};
use crate::run;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run your own command in a guest of any size.
    Run(harness::Command<run::Run>),
    /// Get a terminal in a guest of any size.
    Shell(harness::Command<run::Shell>),
    /// Fill a guest's memory with memcached, redis or matrices, or by touching every page, and time it.
    Exp00000(harness::Command<exp00000::Fill>),
    /// Do as exp00000 does, in a guest just large enough for the size to fill.
    Exp00001(harness::Command<exp00001::DesktopFill>),
    /// Time a guest's clock readings, or its local and scattered memory accesses.
    Exp00002(harness::Command<exp00002::Latency>),
    /// Time memcached's requests, with or without continual compaction.
    Exp00003(harness::Command<exp00003::GuestCompaction>),
    /// Do as exp00003 does on the host itself, with no guest.
    #[command(mut_args = harness::without_guest)]
    Exp00004(harness::Command<exp00004::HostCompaction>),
    /// Run the NAS CG benchmark on its own data, and see how that compresses.
    Exp00005(harness::Command<exp00005::NasCg>),
    /// Time the initialisation of struct pages at boot. It needs setup00001.
    Exp00006(harness::Command<exp00006::BootInit>),
    /// Watch free memory fragment under one of six workloads.
    Exp00007(harness::Command<exp00007::Fragmentation>),
    /// Measure idle and direct reclaim. It needs setup00001.
    Exp00008(harness::Command<exp00008::Reclaim>),
    /// Do as exp00000 does, while the host builds a kernel.
    Exp00009(harness::Command<exp00009::BusyFill>),
    /// Run the same workloads on the host itself, or one of CBMM's under a policy of your choice.
    #[command(mut_args = harness::anywhere)]
    Exp00010(harness::Command<exp00010::BareMetal>),
    /// Run YCSB's workloads A to F on memcached or redis, and watch their accesses with DAMON.
    Exp00011(harness::Command<exp00011::CoreWorkload>),
    /// Do as exp00010 does with a workload of several processes.
    #[command(mut_args = harness::anywhere)]
    Exp00012(harness::Command<exp00012::Several>),
    /// Put most of a workload's memory across a network or a CXL link.
    Exp00013(harness::Command<exp00013::Dime>),
    /// Count a workload's TLB misses, and what large pages or a direct segment would save.
    Exp00014(harness::Command<exp00014::BadgerTrap>),
    /// Measure what the host's page faults do to a guest's clock.
    #[command(name = "clock_check")]
    ClockCheck(harness::Command<clock_check::ClockCheck>),
    /// Overwrite a guest's memory from all cores and the disk, and check every byte.
    Stress(harness::Command<stress::Stress>),
}

impl Command {
    pub fn request(&self) -> &dyn Request {
        match self {
            Self::Run(command) => command,
            Self::Shell(command) => command,
            Self::Exp00000(command) => command,
            Self::Exp00001(command) => command,
            Self::Exp00002(command) => command,
            Self::Exp00003(command) => command,
            Self::Exp00004(command) => command,
            Self::Exp00005(command) => command,
            Self::Exp00006(command) => command,
            Self::Exp00007(command) => command,
            Self::Exp00008(command) => command,
            Self::Exp00009(command) => command,
            Self::Exp00010(command) => command,
            Self::Exp00011(command) => command,
            Self::Exp00012(command) => command,
            Self::Exp00013(command) => command,
            Self::Exp00014(command) => command,
            Self::ClockCheck(command) => command,
            Self::Stress(command) => command,
        }
    }
}
