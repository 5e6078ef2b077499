//! CBMM's workloads of one process.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use formats::Size;
use formats::policy::{App, MONGODB_DIR, Own, SPEC_DIR, Spec};
use formats::ycsb::{Distribution, Server, Shares, Ycsb};
use serde::{Deserialize, Serialize};

use crate::parse;
use crate::spec::Name;
use crate::spec::inputs::{Copied, Upload};
use crate::spec::units::gib;
use crate::workstation::mongodb;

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
pub enum Single {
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
        #[arg(value_parser = ["mcf", "xz", "xalancbmk"])]
        which: String,
        /// Its run folder, as `runcpu --action setup` leaves it.
        #[arg(long = "spec_dir", value_name = "DIR")]
        spec_dir: PathBuf,
        /// For xz: how many MiB to compress.
        #[arg(long = "spec_size", value_name = "MIB")]
        spec_size: Option<u64>,
        /// For xz: SPEC's archive, or a testing.tar.xz that you have put beside it.
        #[arg(long, value_parser = ["training", "testing"])]
        input: Option<String>,
    },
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
            server,
            record_bytes,
            operations: self.op_count,
            shares: Shares::of(self.read_prop, self.update_prop),
            keys: Distribution::Zipfian,
        }
    }
}

impl Single {
    pub fn name(&self) -> Name {
        let (app, size) = match self {
            Self::ThpUbmk { size, .. } => ("thp_ubmk", Some(*size)),
            Self::Memcachedycsb { size, .. } => ("memcachedycsb", Some(*size)),
            Self::Mongodb(_) => ("mongodb", None),
            Self::Canneal { .. } => ("canneal", None),
            Self::Xz { size, .. } => ("xz", Some(*size)),
            Self::HackySpec17 { .. } => ("hacky_spec17", None),
        };
        Name::workload("cbmm").label("app", app).size("size", size)
    }

    pub fn app(&self) -> App {
        match self {
            &Self::ThpUbmk { size, reps } => App::Own(Own::ThpUbmk {
                size,
                repetitions: reps,
            }),
            Self::Memcachedycsb { size, load } => App::Server {
                load: load.on(Server::Memcached, RECORD_BYTES),
                records: size.bytes() / RECORD_BYTES,
            },
            Self::Mongodb(load) => App::Server {
                load: load.on(Server::Mongodb, DOCUMENT_BYTES),
                records: load.op_count,
            },
            &Self::Canneal { rand } => App::Own(Own::Canneal { elements: rand }),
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
        }
    }

    fn check(&self) -> Result<()> {
        let (Self::HackySpec17 { spec_dir, .. }, App::Spec(spec)) = (self, self.app()) else {
            return Ok(());
        };
        ensure!(
            spec.benchmark == "xz" || (spec.mib.is_none() && spec.input.is_none()),
            "--spec_size and --input are for xz; leave them out"
        );
        for file in ["speccmds.cmd"].into_iter().chain(spec.input.as_deref()) {
            ensure!(
                spec_dir.join(file).is_file(),
                "{} has no {file}; name a folder such as benchspec/CPU/605.mcf_s/run/run_base_refspeed_*",
                spec_dir.display()
            );
        }
        Ok(())
    }

    /// What the guest's disk lacks.
    pub fn files(&self) -> Result<Option<Upload>> {
        self.check()?;
        Ok(match self {
            Self::Mongodb(_) => Some(Upload::Fetched {
                fetch: mongodb::fetch,
                to: MONGODB_DIR,
            }),
            Self::HackySpec17 { spec_dir, .. } => {
                Some(Upload::Copy(Copied::new(spec_dir, Some(SPEC_DIR))?))
            }
            _ => None,
        })
    }
}
