//! The applications as subcommands of exp00010.

use std::path::PathBuf;

use formats::app::{App, Spec};
use formats::program::{Prepare, Program};
use formats::ycsb::{Distribution, Server, Shares, Ycsb};

use super::Flags;
use crate::exp::app::uploads;
use crate::exp::prelude::*;
use crate::exp::run::Variable;
use crate::spec::inputs::{self, Copied, Upload};
use crate::workstation::spec_cpu;

pub const THP_UBMK_REPS: u64 = 50;
pub const XZ_LEVEL: u8 = 6;
pub const RECORD_BYTES: u64 = 16 << 10;
/// YCSB's own.
const DOCUMENT_BYTES: u64 = 1000;
/// The input that SPEC does not supply.
const TESTING_INPUT: &str = "testing.tar.xz";

#[derive(Clone, clap::Subcommand, Serialize, Deserialize)]
#[command(rename_all = "snake_case")]
#[serde(tag = "app", rename_all = "snake_case")]
pub enum AppCommand {
    /// Store to every page of random 2 MiB chunks.
    ThpUbmk {
        /// How much memory: GiB, or as in 512M, 64G or 1.5T.
        #[serde(with = "gib")]
        size: Size,
        /// How often each chunk is chosen, on average.
        #[arg(default_value_t = THP_UBMK_REPS, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
        reps: u64,
    },
    /// memcached under a YCSB-style load.
    Memcachedycsb {
        /// What the records, of 16 KiB each, come to: GiB, or as in 512M, 64G or 1.5T.
        #[serde(with = "gib")]
        size: Size,
        #[command(flatten)]
        #[serde(flatten)]
        load: Load,
    },
    /// redis under that load.
    Redisycsb {
        #[command(flatten)]
        #[serde(flatten)]
        data: Data,
        #[command(flatten)]
        #[serde(flatten)]
        load: Load,
    },
    /// MongoDB under that load, with as many records as operations. It needs micromamba here.
    Mongodb(Load),
    /// Simulated annealing of a random netlist.
    Canneal {
        /// How many elements, of 56 bytes each.
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(100..))]
        rand: u32,
    },
    /// Debian's xz, on generated text.
    Xz {
        /// How much text: GiB, or as in 16M.
        #[serde(with = "gib")]
        size: Size,
        /// Its preset. A thread takes 94 MiB at 6, and 674 MiB at 9.
        #[arg(long, default_value_t = XZ_LEVEL, value_parser = clap::value_parser!(u8).range(..=9))]
        level: u8,
    },
    /// A benchmark from your own copy of SPEC CPU 2017, on up to 4 cores.
    HackySpec17 {
        /// Which one.
        #[arg(value_parser = spec_cpu::BENCHMARKS.map(|it| it.0))]
        which: String,
        /// Its run folder, as `runcpu --action setup` leaves it [default: from `setup00000 --spec_2017`].
        #[arg(long = "spec_dir", value_name = "DIR")]
        spec_dir: Option<PathBuf>,
        /// For xz: how many MiB to compress.
        #[arg(long = "spec_size", value_name = "MIB")]
        spec_size: Option<u64>,
        /// For xz: SPEC's archive, or a testing.tar.xz that you have put beside it.
        #[arg(long, value_parser = ["training", "testing"])]
        input: Option<String>,
    },
    /// Random updates of a table.
    Gups {
        #[command(flatten)]
        #[serde(flatten)]
        data: Data,
        /// How many updates.
        #[arg(long = "op_count", value_name = "N", default_value_t = 10_000_000, value_parser = parse::repetitions)]
        op_count: u64,
    },
    /// A breadth-first search of a Kronecker graph.
    Graph500(Data),
    /// An iteration of NAS CG, of the largest class that fits the size.
    Cg(Data),
    /// Your own program.
    Command(UsersCommand),
}

#[derive(Clone, Copy, clap::Args, Serialize, Deserialize)]
pub struct Data {
    /// How much data: GiB, or as in 512M, 64G or 1.5T.
    #[serde(with = "gib")]
    size: Size,
}

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct UsersCommand {
    /// A file or folder to copy into /root, or to TO. May be repeated.
    #[arg(long, value_name = "FROM[:TO]")]
    copy: Vec<Copied>,
    /// A variable for the program; with no value, ours. May be repeated.
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<Variable>,
    /// A Debian package to have in the guest. May be repeated.
    #[arg(long = "package", value_name = "NAME", value_parser = inputs::package, value_delimiter = ',')]
    packages: Vec<String>,
    /// The program and its arguments. It starts in /root, with no input.
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl UsersCommand {
    fn program(&self) -> Program {
        let mut program = Program::new(self.command.clone());
        program.env = self
            .env
            .iter()
            .map(|it| (it.name.clone(), it.value.clone()))
            .collect();
        program
    }

    fn add_inputs(&self, spec: &mut RunSpec, options: &Options) -> Result<()> {
        let is_booted = spec.job.guest.is_some() && options.guest.restore.is_none();
        ensure!(
            is_booted || self.packages.is_empty(),
            "--package is for a guest that boots; add --vm_size without --restore, or use --copy"
        );
        let inherited = self.env.iter().filter(|variable| variable.is_inherited);
        spec.job.inherited_env = inherited.map(|variable| variable.name.clone()).collect();
        spec.job.warmup = (spec.job.guest.is_some()).then(|| Workload::Prepare(Prepare::default()));
        spec.inputs.packages.clone_from(&self.packages);
        (spec.inputs.files).extend(self.copy.iter().cloned().map(Upload::Copy));
        Ok(())
    }
}

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
pub struct Load {
    /// How many operations.
    #[arg(long = "op_count", value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = parse::repetitions)]
    pub op_count: u64,
    /// The share of them that read.
    #[arg(long = "read_prop", value_name = "SHARE", default_value_t = 0.5, value_parser = parse::share)]
    pub read_prop: f64,
    /// The share that update. The rest insert.
    #[arg(long = "update_prop", value_name = "SHARE", default_value_t = 0.5, value_parser = parse::share)]
    pub update_prop: f64,
}

impl Load {
    pub fn on(&self, server: Server, record_bytes: u64) -> Ycsb {
        Ycsb {
            preloads_jemalloc: server == Server::Memcached,
            server,
            record_bytes,
            operations: self.op_count,
            shares: Shares::of(self.read_prop, self.update_prop),
            keys: Distribution::Zipfian,
        }
    }
}

impl AppCommand {
    pub fn describe(&self, flags: &Flags, options: &Options) -> Result<RunSpec> {
        // The subcommand's name and its SIZE, if it has one, are in the run's name.
        #[derive(Deserialize)]
        struct Named {
            app: String,
            #[serde(default, with = "gib")]
            size: Option<Size>,
        }
        let Named { app: label, size } = serde_json::from_value(serde_json::to_value(self)?)?;
        let mut spec = flags.describe(&label, size, self.app(), options)?;
        let spec_dir = match self {
            Self::HackySpec17 {
                spec_dir: None,
                which,
                ..
            } => Some(spec_cpu::run_folder(which)?),
            Self::HackySpec17 { spec_dir, .. } => spec_dir.clone(),
            _ => None,
        };
        spec.inputs
            .files
            .extend(uploads(&self.app(), spec_dir.as_deref())?);
        if let Self::Command(command) = self {
            command.add_inputs(&mut spec, options)?;
        }
        Ok(spec)
    }

    fn app(&self) -> App {
        let server = |server, size: Size, load: &Load| App::Server {
            load: load.on(server, RECORD_BYTES),
            records: size.bytes() / RECORD_BYTES,
        };
        match self {
            &Self::ThpUbmk { size, reps } => App::ThpUbmk {
                size,
                repetitions: reps,
            },
            Self::Memcachedycsb { size, load } => server(Server::Memcached, *size, load),
            Self::Redisycsb { data, load } => server(Server::Redis, data.size, load),
            Self::Mongodb(load) => App::Server {
                load: load.on(Server::Mongodb, DOCUMENT_BYTES),
                records: load.op_count,
            },
            &Self::Canneal { rand } => App::Canneal { elements: rand },
            &Self::Xz { size, level } => App::Xz { size, level },
            Self::HackySpec17 {
                which,
                spec_size,
                input,
                ..
            } => App::Spec(Spec {
                benchmark: which.clone(),
                mib: *spec_size,
                input: (input.as_deref() == Some("testing")).then(|| TESTING_INPUT.into()),
            }),
            &Self::Gups { data, op_count } => App::Gups {
                size: data.size,
                updates: op_count,
            },
            &Self::Graph500(Data { size }) => App::Graph500 { size },
            &Self::Cg(Data { size }) => App::Cg { size },
            Self::Command(command) => App::Command(command.program()),
        }
    }
}
