//! The applications as flags of exp00013 and exp00014, and the guest and files that they need.

use std::path::{Path, PathBuf};

use formats::app::{App, CANNEAL_ELEMENT_BYTES, MONGODB_DIR, SPEC_DIR, Spec};
use formats::size::{GIB, MIB};
use formats::ycsb::{Distribution, Server, Shares, Ycsb};

use super::policy::XZ_LEVEL;
use super::prelude::*;
use super::run::CommandArgs;
use crate::spec::inputs::{Copied, Upload};
use crate::workstation::mongodb;

/// For applications whose data does not compress.
const DENSE_SIZE: Size = Size::mib(64);
/// For applications that take many steps for each byte.
const SLOW_SIZE: Size = Size::mib(4);
const USUAL_SIZE: Size = Size::gib(1);
const READ_SHARE: f64 = 0.5;
const RECORD_BYTES: u64 = 1000;

#[derive(Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Workload", rename_all = "snake_case")]
#[command(group = clap::ArgGroup::new("application").required(true))]
#[command(group = clap::ArgGroup::new("load").multiple(true))]
pub struct AppArgs {
    /// memcached under a YCSB-style load.
    #[arg(short, long, group = "application")]
    memcached: bool,

    /// redis under the same load.
    #[arg(short, long, group = "application")]
    redis: bool,

    /// MongoDB under the same load. It needs micromamba here.
    #[arg(long, group = "application")]
    #[serde(default)]
    mongodb: bool,

    /// Debian's MariaDB, under sysbench's transactions that read and write.
    #[arg(long, group = "application", conflicts_with = "load")]
    #[serde(default)]
    mariadb: bool,

    /// Random updates of a table.
    #[arg(long, group = "application", conflicts_with = "load")]
    gups: bool,

    /// A breadth-first search of a Kronecker graph.
    #[arg(long, group = "application", conflicts_with_all = ["load", "op_count"])]
    graph500: bool,

    /// An iteration of NAS CG, of the largest class that fits the size.
    #[arg(long, group = "application", conflicts_with_all = ["load", "op_count"])]
    cg: bool,

    /// Simulated annealing of a random netlist.
    #[arg(long, group = "application", conflicts_with_all = ["load", "op_count"])]
    #[serde(default)]
    canneal: bool,

    /// Stores to every page of random 2 MiB chunks, each chosen 5 times on average.
    #[arg(long, group = "application", conflicts_with_all = ["load", "op_count"])]
    #[serde(default)]
    thp_ubmk: bool,

    /// Debian's xz, on generated text.
    #[arg(long, group = "application", conflicts_with_all = ["load", "op_count"])]
    #[serde(default)]
    xz: bool,

    /// The benchmark in this run folder of your own copy of SPEC CPU 2017.
    #[arg(long, value_name = "DIR", group = "application")]
    #[arg(conflicts_with_all = ["load", "op_count", "size"])]
    spec_dir: Option<PathBuf>,

    /// Operations in each pass [default: 10000 requests, 100000 updates or 100 transactions].
    #[arg(long, value_name = "N", value_parser = parse::repetitions)]
    op_count: Option<u64>,

    /// The share of requests that read; the rest update.
    #[arg(long, value_name = "SHARE", default_value_t = READ_SHARE, group = "load")]
    #[arg(value_parser = parse::share)]
    read_prop: f64,

    /// The length of each record.
    #[arg(long, value_name = "N", default_value_t = RECORD_BYTES, group = "load")]
    #[arg(value_parser = clap::value_parser!(u64).range(Ycsb::LEAST_RECORD_BYTES..=Ycsb::MOST_RECORD_BYTES))]
    record_bytes: u64,

    /// Choose keys uniformly, not by Zipf's law.
    #[arg(long, group = "load")]
    uniform: bool,

    #[command(flatten, next_help_heading = "Guest")]
    #[serde(flatten)]
    guest: CommandArgs,

    /// Your own program and its arguments. It may be run more than once.
    #[arg(last = true, group = "application", help_heading = "Workload")]
    #[arg(conflicts_with_all = ["load", "op_count", "size"])]
    command: Vec<String>,
}

impl AppArgs {
    /// The built-in application that a flag has chosen, and its name in results.
    fn built_in(&self) -> Option<(&'static str, App)> {
        let server = |server| App::Server {
            load: Ycsb {
                preloads_jemalloc: false,
                server,
                record_bytes: self.record_bytes,
                operations: self.op_count.unwrap_or(10_000),
                shares: Shares::of(self.read_prop, 1.0 - self.read_prop),
                keys: if self.uniform {
                    Distribution::Uniform
                } else {
                    Distribution::Zipfian
                },
            },
            records: 0,
        };
        // `App::with_size` replaces each size here.
        let (size, updates) = (USUAL_SIZE, self.op_count.unwrap_or(100_000));
        let (repetitions, level) = (5, XZ_LEVEL);
        let thp_ubmk = App::ThpUbmk { size, repetitions };
        let spec = Spec {
            benchmark: "spec17".into(),
            mib: None,
            input: None,
        };
        let transactions = self.op_count.unwrap_or(100);
        let all = [
            (self.mariadb, "mariadb", App::Mariadb { size, transactions }),
            (self.memcached, "memcached", server(Server::Memcached)),
            (self.redis, "redis", server(Server::Redis)),
            (self.mongodb, "mongodb", server(Server::Mongodb)),
            (self.gups, "gups", App::Gups { size, updates }),
            (self.graph500, "graph500", App::Graph500 { size }),
            (self.cg, "nas_cg", App::Cg { size }),
            (self.canneal, "canneal", App::Canneal { elements: 0 }),
            (self.thp_ubmk, "thp_ubmk", thp_ubmk),
            (self.xz, "xz", App::Xz { size, level }),
            (self.spec_dir.is_some(), "spec17", App::Spec(spec)),
        ];
        all.into_iter()
            .find_map(|(is_chosen, name, app)| is_chosen.then_some((name, app)))
    }

    pub fn usual_size(&self) -> Size {
        if self.canneal || self.xz {
            SLOW_SIZE
        } else if self.mongodb || self.mariadb || self.graph500 || self.cg || self.thp_ubmk {
            DENSE_SIZE
        } else {
            USUAL_SIZE
        }
    }

    pub fn is_server(&self) -> bool {
        self.memcached || self.redis || self.mongodb
    }

    /// Whether `--size` says how much data the application has.
    fn is_sized(&self) -> bool {
        self.command.is_empty() && self.spec_dir.is_none()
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

    pub fn uniform_redis() -> Self {
        Self {
            redis: true,
            uniform: true,
            read_prop: READ_SHARE,
            record_bytes: RECORD_BYTES,
            ..Self::default()
        }
    }

    /// `data_bytes` is what a built-in application holds, which its guest must have room for.
    fn guest_args(&self, data_bytes: u64) -> CommandArgs {
        let mut args = self.guest.clone();
        args.command.clone_from(&self.command);
        if self.is_sized() && args.nodes.is_empty() {
            let overhead = if self.mariadb {
                // The buffer pool's slack, and the page cache.
                data_bytes + 512 * MIB
            } else if self.is_server() {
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

    /// `instrument` puts the application under the instrument that `label` names.
    pub fn describe(
        &self,
        label: &str,
        data_bytes: u64,
        options: &Options,
        instrument: impl FnOnce(App) -> Workload,
    ) -> Result<RunSpec> {
        let args = self.guest_args(data_bytes);
        let size = args.total_shape()?.size();
        ensure!(
            !self.is_sized() || data_bytes < size.bytes(),
            "the workload does not fit in a guest of {size}; lower --size, or leave out --vm_size"
        );
        ensure!(
            !self.command.is_empty() || args.collect.is_empty(),
            "--collect is for a command of your own; leave it out"
        );
        ensure!(
            !self.canneal || data_bytes / CANNEAL_ELEMENT_BYTES <= u32::MAX.into(),
            "canneal's netlist must be under 224G; lower --size"
        );
        let (app_name, built_in) = self.built_in().unzip();
        let name = Name::workload(label).label("app", app_name.unwrap_or("command"));
        let files = (built_in.as_ref()).map(|app| uploads(app, self.spec_dir.as_deref()));
        let mut spec = args.describe(name, options, |program| {
            instrument(built_in.unwrap_or(App::Command(program)))
        })?;
        spec.inputs.files.extend(files.transpose()?.flatten());
        if self.mariadb {
            (spec.inputs.packages).extend(
                ["mariadb-server-core", "mariadb-client-core", "sysbench"].map(String::from),
            );
        }
        // A segment's addresses, and the counts of faults, are then the same from run to run.
        Ok(spec.set("/proc/sys/kernel/randomize_va_space", 0))
    }
}

/// What `app` needs that the guest's disk lacks. `spec_dir` is the run folder of a SPEC benchmark.
pub fn uploads(app: &App, spec_dir: Option<&Path>) -> Result<Option<Upload>> {
    match (app, spec_dir) {
        (App::Server { load, .. }, _) if load.server == Server::Mongodb => {
            let (fetch, to) = (mongodb::fetch, MONGODB_DIR);
            Ok(Some(Upload::Fetched { fetch, to }))
        }
        (App::Spec(spec), Some(dir)) => {
            ensure!(
                spec.benchmark == "xz" || (spec.mib.is_none() && spec.input.is_none()),
                "--spec_size and --input are for xz; leave them out"
            );
            for file in ["speccmds.cmd"].into_iter().chain(spec.input.as_deref()) {
                ensure!(
                    dir.join(file).is_file(),
                    "{} has no {file}; name a folder such as benchspec/CPU/605.mcf_s/run/run_base_refspeed_*",
                    dir.display()
                );
            }
            Ok(Some(Upload::Copy(Copied::new(dir, Some(SPEC_DIR))?)))
        }
        _ => Ok(None),
    }
}
