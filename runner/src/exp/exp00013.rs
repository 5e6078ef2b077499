//! Far memory, as DiME emulates it.

use std::path::{Path, PathBuf};

use formats::far_memory::{FACT, FarMemory, Local, Neighbour, POLICY_MODULE, Point};
use formats::size::PAGE;

use super::app::AppArgs;
use super::prelude::*;
use crate::spec::inputs::{Copied, Upload};

const MOST_POINTS: usize = 1000;
const DEFAULT_POLICY: &str = "fifo";

#[derive(Default, clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("memory").required(true))]
#[command(rename_all = "snake_case")]
pub struct Dime {
    /// Local pages of 4 KiB, or 0 for no limit. Here and below, a list is a sweep.
    #[arg(long, value_name = "N,...", value_delimiter = ',', group = "memory")]
    local_pages: Vec<u32>,

    /// The same as a size, or as a share of the workload's resident memory, as in 25%.
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', group = "memory")]
    #[arg(value_parser = local)]
    pub local: Vec<Local>,

    /// The link's latency, one way [default: 10000].
    #[arg(long, value_name = "NS,...", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u64).range(..=500_000_000))]
    pub latency_ns: Vec<u64>,

    /// The link's bits for each second [default: 10000000000].
    #[arg(long, value_name = "BPS,...", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u64).range(8 * PAGE..))]
    pub bandwidth_bps: Vec<u64>,

    /// A kind of link, which gives the defaults of those two.
    #[arg(long, ignore_case = true)]
    preset: Option<Preset>,

    /// Which page leaves when local memory is full.
    #[arg(long, default_value = DEFAULT_POLICY, ignore_case = true, value_parser = ["fifo", "lru", "random"])]
    policy: String,

    /// A policy of your own, as a kernel module in C. Its name must be the file's.
    #[arg(long, value_name = "FILE.c", conflicts_with_all = ["policy", "kernel", "guest_kernel", "restore"])]
    #[arg(value_parser = policy_file)]
    policy_file: Option<PathBuf>,

    /// Limit everything's memory at once and swap to a slow disk in RAM, in place of DiME.
    #[arg(long, conflicts_with_all = ["policy", "policy_file", "shared_link", "kernel", "guest_kernel", "restore"])]
    #[serde(default)]
    pub system_wide: bool,

    /// Make concurrent faults queue for the link.
    #[arg(long)]
    shared_link: bool,

    /// Run a second server under the same load, and say where its memory is.
    #[arg(long, value_name = "WHERE", ignore_case = true)]
    pub beside: Option<Beside>,

    /// A built-in workload's data [default: 1G for memcached, redis and gups; 4M for canneal and xz; otherwise 64M].
    #[arg(short, long)]
    #[serde(with = "gib")]
    size: Option<Size>,

    #[command(flatten)]
    #[serde(flatten)]
    app: AppArgs,
}

/// The manual has their sources.
#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Preset {
    /// 90 ns and 256 Gbit/s.
    Cxl,
    /// 1.5 µs and 100 Gbit/s.
    Rdma,
    /// 40 µs and 54 Gbit/s.
    Nvme,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Beside {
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

fn policy_file(text: &str) -> Result<PathBuf> {
    let path = Copied::new(text.as_ref(), None)?.from;
    policy_name(&path).map(|_| path)
}

/// What Kbuild calls the file's module.
fn policy_name(path: &Path) -> Result<String> {
    let is_plain = |stem: &&str| stem.len() < 32 && formats::job::is_plain_name(stem);
    let stem = path
        .file_name()
        .and_then(|name| name.to_str()?.strip_suffix(".c"));
    let stem = stem
        .filter(is_plain)
        .context("name the file with up to 31 letters, digits and `_`, and then `.c`")?;
    Ok(stem.replace('-', "_"))
}

impl Dime {
    /// redis with `size` of records, half of whose memory is local, over the default link.
    pub fn redis(size: Size) -> Self {
        Self {
            local: vec![Local::Percent(50.0)],
            policy: DEFAULT_POLICY.into(),
            size: Some(size),
            app: AppArgs::uniform_redis(),
            ..Self::default()
        }
    }

    /// GUPS on a table of `size`, over the default link.
    pub fn gups(size: Size, updates: u64, local_pages: u32) -> Self {
        Self {
            local_pages: vec![local_pages],
            policy: DEFAULT_POLICY.into(),
            size: Some(size),
            app: AppArgs::gups(updates),
            ..Self::default()
        }
    }

    fn size(&self) -> Size {
        self.size.unwrap_or(self.app.usual_size())
    }

    /// The first value of each list, then each other value in its place.
    fn points(&self) -> Vec<Point> {
        let (latency, bandwidth) = match self.preset {
            None => (10_000, 10_000_000_000),
            Some(Preset::Cxl) => (90, 256_000_000_000),
            Some(Preset::Rdma) => (1_500, 100_000_000_000),
            Some(Preset::Nvme) => (40_000, 54_000_000_000),
        };
        let latency = *self.latency_ns.first().unwrap_or(&latency);
        let bandwidth = *self.bandwidth_bps.first().unwrap_or(&bandwidth);
        let pages = self.local_pages.iter().map(|&n| Local::Pages(n.into()));
        let locals: Vec<_> = pages.chain(self.local.iter().copied()).collect();
        let point = |local, latency_ns, bandwidth_bps| Point {
            local,
            latency_ns,
            bandwidth_bps,
        };
        let (latencies, bandwidths) = (self.latency_ns.iter(), self.bandwidth_bps.iter());
        (locals.iter().map(|&it| point(it, latency, bandwidth)))
            .chain(latencies.skip(1).map(|&it| point(locals[0], it, bandwidth)))
            .chain(bandwidths.skip(1).map(|&it| point(locals[0], latency, it)))
            .collect()
    }
}

impl Experiment for Dime {
    const ID: Id = Id::Number(13);
    const EXAMPLES: &[&str] = &[
        "exp00013 lab sim --local 25% --preset rdma -- sort /usr/bin/redis-server -o sorted",
        "exp00013 lab sim -r -s 64M --local 50%,10%,90% --latency_ns 10000,1000,50000",
        "exp00013 lab sim --canneal -s 1M --local 90%",
    ];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        ensure!(
            self.points().len() <= MOST_POINTS,
            "a sweep has at most {MOST_POINTS} points"
        );
        ensure!(
            self.beside.is_none() || self.app.is_server(),
            "--beside is for a server; use --memcached, --redis or --mongodb"
        );
        ensure!(
            !self.system_wide || self.beside.is_none_or(|it| it == Beside::Pool),
            "--system_wide has one pool for everything; use --beside pool"
        );
        let own_policy = self.policy_file.as_deref().map(policy_name).transpose()?;
        // A second server has as much again, and so may a disk in RAM.
        let copies = (1 + u64::from(self.beside.is_some())) * (1 + u64::from(self.system_wide));
        let data_bytes = self.size().bytes() * copies;
        let mut spec = self.app.describe(FACT, data_bytes, options, |app| {
            Workload::FarMemory(FarMemory {
                app: app.with_size(self.size()),
                size: self.size(),
                points: self.points(),
                policy: own_policy.unwrap_or(self.policy.to_lowercase()),
                has_module: self.policy_file.is_some(),
                is_system_wide: self.system_wide,
                shared_link: self.shared_link,
                beside: self.beside.map(|beside| match beside {
                    Beside::Unemulated => Neighbour::Unemulated,
                    Beside::Instance => Neighbour::OwnInstance,
                    Beside::Pool => Neighbour::SamePool,
                }),
            })
        })?;
        let module = |from| Upload::Module {
            from,
            to: POLICY_MODULE,
        };
        spec.inputs
            .files
            .extend(self.policy_file.clone().map(module));
        spec.inputs.needs_new_kernel = self.policy_file.is_some() || self.system_wide;
        // Clearing a huge page would take longer than the delay.
        spec.job.huge_pages = false;
        Ok(spec.needs(OwnKernel::Plain))
    }
}
