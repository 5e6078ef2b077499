//! What exp00013 and exp00014 run, and the guest that they run it in.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use formats::Size;
use formats::job::Job;
use formats::size::{GIB, MIB};
use formats::subject::Subject;
use formats::workload::Workload;
use formats::ycsb::{Distribution, Server, Shares, Ycsb};
use plotting::sweeps::Points;
use plotting::{Chart, Output, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::workloads::share;
use crate::harness::{self, Completed, Design, Name};
use crate::remote::Host;
use crate::run::{self, Settings};
use crate::ui;

/// Built-in subjects that make their own data, which does not compress.
const DENSE_SIZE: Size = Size::mib(64);
const USUAL_SIZE: Size = Size::gib(1);

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Workload")]
#[command(group = clap::ArgGroup::new("subject").required(true))]
#[command(group = clap::ArgGroup::new("load").multiple(true))]
pub struct Choice {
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
    #[arg(long = "op_count", value_name = "N", value_parser = harness::repetitions)]
    op_count: Option<u64>,

    /// The share of requests that read; the rest update.
    #[arg(
        long = "read_prop",
        value_name = "SHARE",
        default_value_t = 0.5,
        group = "load"
    )]
    #[arg(value_parser = share)]
    read_prop: f64,

    /// The length of each record.
    #[arg(
        long = "record_bytes",
        value_name = "N",
        default_value_t = 1000,
        group = "load"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(Ycsb::LEAST_RECORD_BYTES..=Ycsb::MOST_RECORD_BYTES))]
    record_bytes: u64,

    /// Choose keys uniformly, not by Zipf's law.
    #[arg(long, group = "load")]
    uniform: bool,

    #[command(flatten, next_help_heading = "Guest")]
    #[serde(flatten)]
    guest: Settings,

    /// Your own program and its arguments. It may be run more than once.
    #[arg(last = true, group = "subject", help_heading = "Workload")]
    #[arg(conflicts_with_all = ["load", "op_count", "size"])]
    command: Vec<String>,
}

impl Choice {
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

    /// `data_bytes` is what a built-in subject holds, which its guest must have room for.
    fn settings(&self, data_bytes: u64) -> Settings {
        let mut settings = self.guest.clone();
        settings.command.clone_from(&self.command);
        if self.command.is_empty() && settings.nodes.is_empty() {
            let overhead = match self.memcached || self.redis {
                true => data_bytes / self.record_bytes.min(1000) * 300,
                // Page tables, and the kernel's record of each page.
                false => data_bytes / 32,
            };
            let gib = (data_bytes + overhead + 512 * MIB).div_ceil(GIB);
            settings.vm_size.get_or_insert(Size::gib(gib));
        }
        settings
    }

    pub fn design(
        &self,
        study: &str,
        data_bytes: u64,
        workload: impl FnOnce(Subject) -> Workload,
    ) -> Design {
        let mut design = self.settings(data_bytes).design();
        let vm = design.vm.expect("the design has a guest");
        design.name = (Name::workload(study).label("app", self.name()))
            .size("vm_size", Some(vm.size))
            .part("cores", (vm.cores > 1).then_some(vm.cores));
        let command = design.workload.program().cloned().map(Subject::Command);
        design.workload = workload(self.built_in().or(command).expect("it has a program"));
        // So that a segment's addresses, and fault counts, are the same from run to run.
        design.set("/proc/sys/kernel/randomize_va_space", 0)
    }

    pub fn refine(&self, data_bytes: u64, job: &mut Job) -> Result<()> {
        let size = job.guest.as_ref().expect("the design has a guest").size;
        ensure!(
            !self.command.is_empty() || data_bytes < size.bytes(),
            "the workload does not fit in a guest of {size}; lower --size, or leave out --vm_size"
        );
        ensure!(
            !self.command.is_empty() || self.guest.collect.is_empty(),
            "--collect is for a command of your own; leave it out"
        );
        self.settings(data_bytes).refine(job)
    }

    pub fn supply(&self, host: &Host, job: &mut Job) -> Result<()> {
        run::supply(&self.guest, host, job)
    }

    pub fn points<T: DeserializeOwned>(&self, run: &Completed, fact: &str) -> [Points<T>; 1] {
        let (label, points) = (self.name().to_string(), run.summary.listed(fact));
        let app = label.clone();
        [Points { label, app, points }]
    }
}

/// A command's own output has stdout to itself.
pub fn print(choice: &Choice, table: &Table) -> Result<()> {
    match choice.command.is_empty() {
        true => write!(io::stdout(), "{table}")?,
        false => write!(io::stderr(), "{table}")?,
    }
    Ok(())
}

pub fn save(mut chart: Chart, run: &Completed, name: &str) -> Result<()> {
    chart.caveat = plotting::clock_caveat(run.summary.clock).map(String::from);
    let path = run.file(&format!("{name}.svg"));
    chart.save(&Output::new(&path)?)?;
    ui::note(format_args!("Figure: {}", path.display()));
    Ok(())
}
