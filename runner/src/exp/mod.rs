//! The experiments. Each has a file, which turns its arguments into a [`RunSpec`].

mod app;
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
pub mod exp00015;
pub mod policy;
mod prelude;
pub mod run;
pub mod stress;
pub mod workloads;

use anyhow::{Result, bail};
use clap::{Arg, Subcommand};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::usage;
use crate::parse;
use crate::spec::{GuestOptions, Options, RunSpec};
use crate::target::Target;

experiments! {
    /// Run your own command in a guest of any size.
    Run(run::Run),
    /// Get a terminal in a guest of any size; with no flags, in your guest that is running, if any.
    Shell(run::Shell),
    /// Fill a guest's memory with memcached, redis or matrices, or by touching every page, and time it.
    #[command(visible_alias = "fill")]
    Exp00000(exp00000::Fill),
    /// Do as exp00000 does, in a guest just large enough for the size to fill.
    #[command(visible_alias = "fill_sized")]
    Exp00001(exp00001::DesktopFill),
    /// Time a guest's clock readings, or its local and scattered memory accesses.
    #[command(visible_alias = "latency")]
    Exp00002(exp00002::Latency),
    /// Time memcached's requests, with or without continual compaction.
    #[command(visible_alias = "compaction")]
    Exp00003(exp00003::GuestCompaction),
    /// Do as exp00003 does on the host itself, with no guest.
    #[command(visible_alias = "host_compaction", mut_args = GuestOptions::hide)]
    Exp00004(exp00004::HostCompaction),
    /// Run the NAS CG benchmark on its own data, and see how that compresses.
    #[command(visible_alias = "nas_cg")]
    Exp00005(exp00005::NasCg),
    /// Time the initialisation of struct pages at boot.
    #[command(visible_alias = "boot_time")]
    Exp00006(exp00006::BootInit),
    /// Watch free memory fragment under one of six workloads.
    #[command(visible_alias = "fragmentation")]
    Exp00007(exp00007::Fragmentation),
    /// Measure idle and direct reclaim.
    #[command(visible_alias = "reclaim")]
    Exp00008(exp00008::Reclaim),
    /// Do as exp00000 does, while the host builds a kernel.
    #[command(visible_alias = "fill_busy")]
    Exp00009(exp00009::BusyFill),
    /// Run a workload under a huge-page policy of your choice, or on the host as a reference.
    #[command(visible_alias = "policy", mut_args = after_subcommand_too)]
    Exp00010(exp00010::BareMetal),
    /// Run YCSB's workloads A to F on memcached or redis, and watch their accesses with DAMON.
    #[command(visible_alias = "ycsb")]
    Exp00011(exp00011::CoreWorkload),
    /// Do as exp00010 does with a workload of several processes.
    #[command(visible_alias = "policy_mix", mut_args = after_subcommand_too)]
    Exp00012(exp00012::Several),
    /// Put most of a workload's memory across a network or a CXL link.
    #[command(visible_alias = "far_memory")]
    Exp00013(exp00013::Dime),
    /// Count a workload's TLB misses, and what large pages or a direct segment would save.
    #[command(visible_alias = "tlb_misses")]
    Exp00014(exp00014::BadgerTrap),
    /// See how much of memcached's memory its slab classes waste.
    #[command(visible_alias = "slabs")]
    Exp00015(exp00015::InternalFragmentation),
    /// Measure what the host's page faults do to a guest's clock.
    #[command(name = "clock_check")]
    ClockCheck(clock_check::ClockCheck),
    /// Overwrite a guest's memory from all cores and the disk, and check every byte.
    Stress(stress::Stress),
}

/// An experiment's own arguments. They are recorded in `.params`, and `runner rerun` reads them back.
pub trait Experiment: clap::Args + Serialize + DeserializeOwned {
    const ID: Id;
    /// Command lines for its `--help`, without `runner`.
    const EXAMPLES: &[&str];

    /// Says what is particular to this experiment. An error means that the arguments are wrong.
    fn describe(&self, options: &Options) -> Result<RunSpec>;

    fn spec(&self, options: &Options) -> Result<RunSpec> {
        let number = match Self::ID {
            Id::Number(number) => Some(number),
            Id::Workloads(_) => None,
        };
        let recorded = |spec: RunSpec| spec.record(self)?.record(json!({ "exp": number }));
        let spec = self.describe(options).and_then(recorded);
        spec.and_then(|spec| spec.complete(options)).map_err(usage)
    }
}

/// How an experiment's `.params` are told from those of the others.
pub enum Id {
    /// By `exp`.
    Number(u32),
    /// By `workload`, for an experiment with no number.
    Workloads(&'static [&'static str]),
}

impl Id {
    fn wrote(&self, params: &Map<String, Value>) -> bool {
        let is = |name, value: Value| params.get(name) == Some(&value);
        match *self {
            Self::Number(number) => is("exp", number.into()),
            Self::Workloads(names) => names.iter().any(|&name| is("workload", name.into())),
        }
    }
}

/// An experiment as it is typed.
#[derive(clap::Args)]
#[command(after_help = parse::examples(E::EXAMPLES))]
pub struct Invocation<E: Experiment> {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub experiment: E,
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub mode: Mode,
}

/// What to do with a run other than watch it.
#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Run")]
pub struct Mode {
    /// Check the request and print it as a job, without touching any machine.
    #[arg(long = "dry_run")]
    pub dry_run: bool,

    /// Start the run, print its name and leave; `runner attach` comes back to it.
    #[arg(long)]
    pub detach: bool,
}

/// All that an experiment's command line asks for.
pub struct Request {
    pub target: Target,
    pub spec: RunSpec,
    pub mode: Mode,
}

/// A command line that the user gave to a study, without its `runner`.
#[derive(clap::Parser)]
#[command(name = "runner", no_binary_name = true)]
pub struct Template {
    #[command(subcommand)]
    pub experiment: Command,
}

/// For `mut_args`: lets flags follow a subcommand as well as precede it.
pub fn after_subcommand_too(arg: Arg) -> Arg {
    let is_flag = !arg.is_positional();
    arg.global(is_flag)
}

/// Declares [`Command`], and each function that must know every experiment.
macro_rules! experiments {
    ($($(#[$attribute:meta])* $variant:ident($experiment:ty),)*) => {
        #[derive(Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $variant(Invocation<$experiment>),)*
        }

        impl Command {
            pub fn request(self) -> Result<Request> {
                match self {
                    $(Self::$variant(Invocation { target, experiment, options, mode }) => {
                        Ok(Request { target, spec: experiment.spec(&options)?, mode })
                    })*
                }
            }
        }

        /// The run that recorded `params`, with `options` in place of its own.
        pub fn recorded(params: &Map<String, Value>, options: &Options) -> Result<RunSpec> {
            $(if <$experiment>::ID.wrote(params) {
                return serde_json::from_value::<$experiment>(params.clone().into())?.spec(options);
            })*
            bail!("its .params name no experiment that this runner has")
        }
    };
}
use experiments;
