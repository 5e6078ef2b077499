//! CBMM's workloads of several processes, on the host or in a guest.

use formats::app::App;
use formats::ycsb::Server;

use super::policy::{Flags, Load, RECORD_BYTES};
use super::prelude::*;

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
        let (name, shared, load) = match &self.workload {
            Mix::Mixycsb { shared, load } => ("mixycsb", shared, load),
            Mix::Mix(shared) => ("mix", shared, &Load::default()),
        };
        let load = load.on(Server::Redis, RECORD_BYTES);
        let records = shared.size.bytes() / 3 / RECORD_BYTES;
        let app = App::Mix { load, records };
        self.flags.describe(name, Some(shared.size), app, options)
    }
}
