//! What exp00013 and exp00014 run, and the guest that they run it in.

use anyhow::{Result, ensure};
use formats::Size;
use formats::size::{GIB, MIB};
use formats::subject::Subject;
use formats::workload::Workload;
use formats::ycsb::{Distribution, Server, Shares, Ycsb};
use serde::{Deserialize, Serialize};

use super::run::CommandArgs;
use crate::parse;
use crate::spec::{Name, Options, RunSpec};

/// Built-in subjects that make their own data, which does not compress.
const DENSE_SIZE: Size = Size::mib(64);
const USUAL_SIZE: Size = Size::gib(1);
const READ_SHARE: f64 = 0.5;
const RECORD_BYTES: u64 = 1000;

#[derive(Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Workload")]
#[command(group = clap::ArgGroup::new("subject").required(true))]
#[command(group = clap::ArgGroup::new("load").multiple(true))]
pub struct AppArgs {
    /// memcached under a YCSB-style load.
    #[arg(short, long, group = "subject")]
    memcached: bool,

    /// redis under the same load.
    #[arg(short, long, group = "subject")]
    redis: bool,

    /// Random updates of a table.
    #[arg(long, group = "subject", conflicts_with = "load")]
    gups: bool,

    /// A breadth-first search of a Kronecker graph.
    #[arg(long, group = "subject", conflicts_with_all = ["load", "op_count"])]
    graph500: bool,

    /// An iteration of NAS CG, of the largest class that fits the size.
    #[arg(long, group = "subject", conflicts_with_all = ["load", "op_count"])]
    cg: bool,

    /// Operations in each pass [default: 10000 requests, or 100000 updates].
    #[arg(long = "op_count", value_name = "N", value_parser = parse::repetitions)]
    op_count: Option<u64>,

    /// The share of requests that read; the rest update.
    #[arg(
        long = "read_prop",
        value_name = "SHARE",
        default_value_t = READ_SHARE,
        group = "load"
    )]
    #[arg(value_parser = parse::share)]
    read_prop: f64,

    /// The length of each record.
    #[arg(
        long = "record_bytes",
        value_name = "N",
        default_value_t = RECORD_BYTES,
        group = "load"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(Ycsb::LEAST_RECORD_BYTES..=Ycsb::MOST_RECORD_BYTES))]
    record_bytes: u64,

    /// Choose keys uniformly, not by Zipf's law.
    #[arg(long, group = "load")]
    uniform: bool,

    #[command(flatten, next_help_heading = "Guest")]
    #[serde(flatten)]
    guest: CommandArgs,

    /// Your own program and its arguments. It may be run more than once.
    #[arg(last = true, group = "subject", help_heading = "Workload")]
    #[arg(conflicts_with_all = ["load", "op_count", "size"])]
    command: Vec<String>,
}

impl AppArgs {
    fn name(&self) -> &'static str {
        let names = [
            (self.memcached, "memcached"),
            (self.redis, "redis"),
            (self.gups, "gups"),
            (self.graph500, "graph500"),
            (self.cg, "nas_cg"),
        ];
        let chosen = names.iter().find(|(is_chosen, _)| *is_chosen);
        chosen.map_or("command", |(_, name)| name)
    }

    pub fn usual_size(&self) -> Size {
        match self.graph500 || self.cg {
            true => DENSE_SIZE,
            false => USUAL_SIZE,
        }
    }

    fn built_in(&self) -> Option<Subject> {
        let load = |server| Ycsb {
            server,
            record_bytes: self.record_bytes,
            operations: self.op_count.unwrap_or(10_000),
            shares: Shares::of(self.read_prop, 1.0 - self.read_prop),
            keys: match self.uniform {
                true => Distribution::Uniform,
                false => Distribution::Zipfian,
            },
        };
        let updates = self.op_count.unwrap_or(100_000);
        match self {
            Self {
                memcached: true, ..
            } => Some(Subject::Server(load(Server::Memcached))),
            Self { redis: true, .. } => Some(Subject::Server(load(Server::Redis))),
            Self { gups: true, .. } => Some(Subject::Gups { updates }),
            Self { graph500: true, .. } => Some(Subject::Graph500),
            Self { cg: true, .. } => Some(Subject::Cg),
            _ => None,
        }
    }

    /// GUPS with this many updates in each pass.
    pub fn gups(updates: u64) -> Self {
        Self {
            gups: true,
            op_count: Some(updates),
            read_prop: READ_SHARE,
            record_bytes: RECORD_BYTES,
            ..Self::default()
        }
    }

    /// `data_bytes` is what a built-in subject holds, which its guest must have room for.
    fn guest_args(&self, data_bytes: u64) -> CommandArgs {
        let mut args = self.guest.clone();
        args.command.clone_from(&self.command);
        if self.command.is_empty() && args.nodes.is_empty() {
            let overhead = if self.memcached || self.redis {
                data_bytes / self.record_bytes.min(1000) * 300
            } else {
                // Page tables, and the kernel's record of each page.
                data_bytes / 32
            };
            let gib = (data_bytes + overhead + 512 * MIB).div_ceil(GIB);
            args.shape.vm_size.get_or_insert(Size::gib(gib));
        }
        args
    }

    /// `instrument` puts the application under the instrument that `study` names.
    pub fn describe(
        &self,
        study: &str,
        data_bytes: u64,
        options: &Options,
        instrument: impl FnOnce(Subject) -> Workload,
    ) -> Result<RunSpec> {
        let args = self.guest_args(data_bytes);
        let size = args.total_shape()?.size();
        ensure!(
            !self.command.is_empty() || data_bytes < size.bytes(),
            "the workload does not fit in a guest of {size}; lower --size, or leave out --vm_size"
        );
        ensure!(
            !self.command.is_empty() || args.collect.is_empty(),
            "--collect is for a command of your own; leave it out"
        );
        let name = Name::workload(study).label("app", self.name());
        let spec = args.describe(name, options, |program| {
            instrument(self.built_in().unwrap_or(Subject::Command(program)))
        })?;
        // A segment's addresses, and the counts of faults, are then the same from run to run.
        Ok(spec.set("/proc/sys/kernel/randomize_va_space", 0))
    }
}
