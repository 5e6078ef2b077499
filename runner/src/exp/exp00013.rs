//! Far memory, as DiME emulates it.

use anyhow::{Context, Result, ensure};
use formats::Size;
use formats::far_memory::{FACT, FarMemory, Local, Neighbour, Point};
use formats::job::Job;
use formats::size::PAGE;
use formats::workload::Workload;
use plotting::sweeps::far_memory::{self, Quantity, Setting};
use serde::Serialize;

use super::subject::{self, Choice};
use crate::error::usage;
use crate::harness::params::in_gib;
use crate::harness::{Completed, Design, Experiment};
use crate::remote::Host;

const MOST_POINTS: usize = 1000;

#[derive(clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("memory").required(true))]
pub struct Dime {
    /// Local pages of 4 KiB, or 0 for no limit. Here and below, a list is a sweep.
    #[arg(
        long = "local_pages",
        value_name = "N,...",
        value_delimiter = ',',
        group = "memory"
    )]
    local_pages: Vec<u32>,

    /// The same as a size, or as a share of the workload's resident memory, as in 25%.
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', group = "memory")]
    #[arg(value_parser = local)]
    local: Vec<Local>,

    /// The link's latency, one way [default: 10000].
    #[arg(long = "latency_ns", value_name = "NS,...", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u64).range(..=500_000_000))]
    latency_ns: Vec<u64>,

    /// The link's bits for each second [default: 10000000000].
    #[arg(long = "bandwidth_bps", value_name = "BPS,...", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u64).range(8 * PAGE..))]
    bandwidth_bps: Vec<u64>,

    /// A kind of link, which gives the defaults of those two.
    #[arg(long, ignore_case = true)]
    preset: Option<Preset>,

    /// Which page leaves when local memory is full.
    #[arg(long, default_value = "fifo", ignore_case = true, value_parser = ["fifo", "lru", "random"])]
    policy: String,

    /// Make concurrent faults queue for the link.
    #[arg(long = "shared_link")]
    shared_link: bool,

    /// Run a second server under the same load, and say where its memory is.
    #[arg(long, value_name = "WHERE", ignore_case = true)]
    #[arg(conflicts_with_all = ["gups", "graph500", "cg", "command"])]
    beside: Option<Beside>,

    /// A built-in workload's data [default: 1G; 64M for graph500 and cg].
    #[arg(short, long)]
    #[serde(serialize_with = "in_gib")]
    size: Option<Size>,

    #[command(flatten)]
    #[serde(flatten)]
    choice: Choice,
}

/// The manual has their sources.
#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Preset {
    /// 90 ns and 256 Gbit/s.
    Cxl,
    /// 1.5 µs and 100 Gbit/s.
    Rdma,
    /// 40 µs and 54 Gbit/s.
    Nvme,
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Beside {
    /// All local.
    Unemulated,
    /// In an instance of its own, of the same size.
    Instance,
    /// In the same instance, which is then twice the size.
    Pool,
}

fn local(text: &str) -> Result<Local> {
    let Some(percent) = text.strip_suffix('%') else {
        let pages = text.parse::<Size>()?.bytes() / PAGE;
        ensure!(pages <= u32::MAX.into(), "local memory must be under 16T");
        return Ok(Local::Pages(pages));
    };
    let percent = percent.trim().parse().ok();
    let percent = percent.filter(|&percent| 0.0 < percent && percent <= 100.0);
    (percent.map(Local::Percent)).context("a share is above 0% and at most 100%")
}

impl Dime {
    fn size(&self) -> Size {
        self.size.unwrap_or(self.choice.usual_size())
    }

    fn data_bytes(&self) -> u64 {
        self.size().bytes() * if self.beside.is_some() { 2 } else { 1 }
    }

    /// The first value of each list, then each other value in its place.
    fn points(&self) -> Vec<Point> {
        let (latency_ns, bandwidth_bps) = match self.preset {
            None => (10_000, 10_000_000_000),
            Some(Preset::Cxl) => (90, 256_000_000_000),
            Some(Preset::Rdma) => (1_500, 100_000_000_000),
            Some(Preset::Nvme) => (40_000, 54_000_000_000),
        };
        let pages = self.local_pages.iter().map(|&n| Local::Pages(n.into()));
        let locals = Vec::from_iter(pages.chain(self.local.iter().copied()));
        let first = Point {
            local: locals[0],
            latency_ns: *self.latency_ns.first().unwrap_or(&latency_ns),
            bandwidth_bps: *self.bandwidth_bps.first().unwrap_or(&bandwidth_bps),
        };
        let mut points = Vec::from_iter(locals.into_iter().map(|local| Point { local, ..first }));
        for &latency_ns in self.latency_ns.iter().skip(1) {
            points.push(Point {
                latency_ns,
                ..first
            });
        }
        for &bandwidth_bps in self.bandwidth_bps.iter().skip(1) {
            points.push(Point {
                bandwidth_bps,
                ..first
            });
        }
        points
    }
}

impl Experiment for Dime {
    const NUMBER: Option<u32> = Some(13);

    fn design(&self) -> Design {
        self.choice.design(FACT, self.data_bytes(), |subject| {
            Workload::FarMemory(FarMemory {
                subject,
                size: self.size(),
                points: self.points(),
                policy: self.policy.to_lowercase(),
                shared_link: self.shared_link,
                beside: self.beside.map(|beside| match beside {
                    Beside::Unemulated => Neighbour::Unemulated,
                    Beside::Instance => Neighbour::OwnInstance,
                    Beside::Pool => Neighbour::SamePool,
                }),
            })
        })
    }

    fn refine(&self, job: &mut Job) -> Result<()> {
        if self.points().len() > MOST_POINTS {
            return Err(usage(format_args!(
                "a sweep has at most {MOST_POINTS} points"
            )));
        }
        // Clearing a huge page would take longer than the delay.
        job.huge_pages = false;
        self.choice.refine(self.data_bytes(), job).map_err(usage)
    }

    fn supply(&self, host: &Host, job: &mut Job) -> Result<()> {
        self.choice.supply(host, job)
    }

    fn present(&self, run: &Completed) -> Result<()> {
        let runs = self.choice.points(run, FACT);
        subject::print(&self.choice, &far_memory::table(&runs))?;
        let points = &runs[0].points;
        for setting in Setting::ALL.into_iter().filter(|it| it.is_swept_in(points)) {
            for quantity in [Quantity::Throughput, Quantity::Tail] {
                if quantity.of(&points[0]).is_some() {
                    let name = format!("{quantity:?}-{setting:?}").to_lowercase();
                    subject::save(far_memory::chart(&runs, setting, quantity)?, run, &name)?;
                }
            }
        }
        Ok(())
    }
}
