//! YCSB's core workloads in a guest.

use formats::app::App;
use formats::policy::{Collector, DamonIntervals, PolicySettings, UnderPolicy};
use formats::ycsb::{Distribution, Server, Shares, Ycsb};

use super::policy::{self, PERIOD, RECORD_BYTES};
use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("mix").required(true))]
#[command(group = clap::ArgGroup::new("server").required(true))]
#[command(mut_args = GuestArgs::positional, rename_all = "snake_case")]
pub struct CoreWorkload {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// Half reads and half updates.
    #[arg(long, group = "mix")]
    a: bool,
    /// 95% reads and 5% updates.
    #[arg(long, group = "mix")]
    b: bool,
    /// Only reads.
    #[arg(long, group = "mix")]
    c: bool,
    /// 95% reads, mostly of new records, and 5% insertions.
    #[arg(long, group = "mix")]
    d: bool,
    /// 95% scans of up to 100 records, and 5% insertions.
    #[arg(long, group = "mix")]
    e: bool,
    /// Half reads, and half reads that are followed by an update.
    #[arg(long, group = "mix")]
    f: bool,

    /// Use memcached.
    #[arg(long, group = "server")]
    memcached: bool,
    /// Use redis.
    #[arg(long, group = "server")]
    redis: bool,

    /// What the records, of 16 KiB each, come to [default: half the guest].
    #[arg(short, long)]
    #[serde(with = "gib")]
    size: Option<Size>,
    /// How many operations.
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = parse::repetitions)]
    op_count: u64,

    /// Save the kernel's histograms of latencies.
    #[arg(long)]
    mmstats: bool,
    /// Do that every 10 s.
    #[arg(long, requires = "mmstats")]
    periodic: bool,
    /// Save /proc/meminfo every 10 s.
    #[arg(long)]
    meminfo_periodic: bool,
    /// Save DAMON's view of the server's accesses each second.
    #[arg(long)]
    damon: bool,
    /// The time between DAMON's samples.
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 5000)]
    #[arg(requires = "damon", value_parser = clap::value_parser!(u64).range(100..=10_000_000))]
    damon_sample_interval: u64,
    /// The time over which it adds them up.
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 100_000)]
    #[arg(requires = "damon", value_parser = clap::value_parser!(u64).range(100..=10_000_000))]
    damon_aggr_interval: u64,
}

impl CoreWorkload {
    fn mix(&self) -> (&'static str, Shares) {
        let (letter, [read, update, scan, read_modify_write]) = match self {
            Self { a: true, .. } => ("a", [0.5, 0.5, 0.0, 0.0]),
            Self { b: true, .. } => ("b", [0.95, 0.05, 0.0, 0.0]),
            Self { c: true, .. } => ("c", [1.0, 0.0, 0.0, 0.0]),
            Self { d: true, .. } => ("d", [0.95, 0.0, 0.0, 0.0]),
            Self { e: true, .. } => ("e", [0.0, 0.0, 0.95, 0.0]),
            _ => ("f", [0.5, 0.0, 0.0, 0.5]),
        };
        let shares = Shares {
            read,
            update,
            scan,
            read_modify_write,
        };
        (letter, shares)
    }
}

impl Experiment for CoreWorkload {
    const ID: Id = Id::Number(11);
    const EXAMPLES: &[&str] = &["exp00011 lab sim 4 1 --a --redis -s 256M --damon"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        ensure!(
            self.damon_aggr_interval >= self.damon_sample_interval,
            "DAMON cannot aggregate more often than it samples; raise --damon_aggr_interval"
        );
        let (letter, shares) = self.mix();
        let (name, server) = if self.memcached {
            ("memcached", Server::Memcached)
        } else {
            ("redis", Server::Redis)
        };
        let load = Ycsb {
            preloads_jemalloc: false,
            server,
            record_bytes: RECORD_BYTES,
            operations: self.op_count,
            shares,
            keys: if self.d {
                Distribution::Latest
            } else {
                Distribution::Zipfian
            },
        };
        let records = self.size.map_or(self.guest.size().bytes() / 2, Size::bytes) / RECORD_BYTES;
        let histograms = Collector::Histograms(self.periodic.then_some(PERIOD));
        let damon = Collector::Damon(DamonIntervals {
            sample_us: self.damon_sample_interval,
            aggregate_us: self.damon_aggr_interval,
        });
        let collectors = self.mmstats.then_some(histograms).into_iter();
        let run = UnderPolicy {
            app: App::Server { load, records },
            policy: PolicySettings::default(),
            fragmentation: None,
            watched: server.program().into(),
            collectors: collectors.chain(self.damon.then_some(damon)).collect(),
        };

        let name = Name::workload("ycsb")
            .label("server", name)
            .label("mix", letter)
            .size("vm_size", self.guest.vm_size)
            .part("cores", self.guest.cores);
        let spec = policy::describe(&run, false, self.guest, name, options)?;
        Ok(policy::with_meminfo(spec, self.meminfo_periodic))
    }
}
