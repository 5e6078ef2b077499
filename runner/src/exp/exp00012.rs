//! CBMM's workloads of several processes, on the host or in a guest.

use anyhow::Result;
use formats::Size;
use formats::app::App;
use formats::ycsb::{Server, Ycsb};
use serde::{Deserialize, Serialize};

use super::policy::{Flags, Load, RECORD_BYTES};
use super::{Experiment, Id};
use crate::spec::units::gib;
use crate::spec::{Name, Options, RunSpec};

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Several {
    #[command(subcommand)]
    #[serde(flatten)]
    pub workload: Mix,

    #[command(flatten)]
    #[serde(flatten)]
    pub flags: Flags,
}

#[derive(Clone, clap::Subcommand, Serialize, Deserialize)]
#[serde(tag = "app", rename_all = "snake_case")]
pub enum Mix {
    /// redis-server under a YCSB-style load, beside matrix_mult2 and a pinned memhog.
    Mixycsb {
        #[command(flatten)]
        #[serde(flatten)]
        shared: Shared,
        #[command(flatten)]
        #[serde(flatten)]
        load: Load,
    },
    /// The same, until redis-server is full.
    Mix(Shared),
}

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub struct Shared {
    /// What the three share equally: GiB, or as in 512M, 64G or 1.5T.
    #[serde(with = "gib")]
    pub size: Size,
    /// Accepted as in the original. This redis writes no snapshots.
    #[arg(long)]
    pub nullfs: bool,
}

impl Experiment for Several {
    const ID: Id = Id::Number(12);
    const EXAMPLES: &[&str] = &[
        "exp00012 lab sim --instrument memhog --smaps_periodic mixycsb 384M --op_count 20000",
        "exp00012 lab sim --vm_size 8 mix 3",
    ];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let ycsb = |load: &Load| load.on(Server::Redis, RECORD_BYTES);
        let (name, shared, load) = match &self.workload {
            Mix::Mixycsb { shared, load } => ("mixycsb", shared, ycsb(load)),
            Mix::Mix(shared) => {
                let load = Ycsb {
                    operations: 0,
                    ..ycsb(&Load::default())
                };
                ("mix", shared, load)
            }
        };
        let records = shared.size.bytes() / 3 / RECORD_BYTES;
        let name = Name::workload("cbmm")
            .label("app", name)
            .size("size", Some(shared.size));
        self.flags
            .describe(name, App::Mix { load, records }, options)
    }
}
