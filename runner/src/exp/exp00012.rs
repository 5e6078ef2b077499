//! CBMM's workloads of several processes, on the host or in a guest.

use anyhow::Result;
use formats::Size;
use formats::job::Job;
use formats::policy::App;
use formats::ycsb::{Server, Ycsb};
use serde::Serialize;

use super::policy::{Flags, Load, RECORD_BYTES};
use crate::error::usage;
use crate::harness::params::in_gib;
use crate::harness::{Design, Experiment, Name};
use crate::remote::Host;

#[derive(clap::Args, Serialize)]
pub struct Several {
    #[command(subcommand)]
    #[serde(flatten)]
    app: Mix,

    #[command(flatten)]
    #[serde(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand, Serialize)]
#[serde(untagged)]
enum Mix {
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

#[derive(clap::Args, Serialize)]
struct Shared {
    /// What the three share equally: GiB, or as in 512M, 64G or 1.5T.
    #[serde(serialize_with = "in_gib")]
    size: Size,
    /// Accepted as in the original. This redis writes no snapshots.
    #[arg(long)]
    nullfs: bool,
}

impl Experiment for Several {
    const NUMBER: Option<u32> = Some(12);

    fn design(&self) -> Design {
        let ycsb = |load: &Load| load.on(Server::Redis, RECORD_BYTES);
        let (name, shared, load) = match &self.app {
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
        let name = Name::workload("cbmm").label("app", name);
        (self.flags).design(
            name.size("size", Some(shared.size)),
            App::Mix { load, records },
        )
    }

    fn refine(&self, job: &mut Job) -> Result<()> {
        self.flags.refine(job).map_err(usage)
    }

    fn supply(&self, host: &Host, job: &mut Job) -> Result<()> {
        self.flags.supply(Vec::new(), host, job)
    }
}
