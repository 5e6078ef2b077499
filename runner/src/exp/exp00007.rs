//! How free memory fragments under a workload.

use formats::monitor::{Monitor, Source};
use formats::size::MIB;
use formats::workload::{Memcached, Memhog, Redis};

use super::prelude::*;
use super::workloads::{self, CaseStudyGuest, Class, Snapshots};

#[derive(Default, clap::Args, Serialize, Deserialize)]
#[command(disable_help_flag = true, group = clap::ArgGroup::new("app").required(true))]
#[command(mut_arg("class", |arg| {
    arg.conflicts_with_all(["memcached", "memhog", "redis", "matrix", "mix"])
}))]
#[command(mut_arg("snapshot_interval", |arg| {
    arg.conflicts_with_all(["memcached", "cg", "memhog", "matrix"])
}))]
pub struct Fragmentation {
    /// The guest time between samples of /proc/buddyinfo: seconds, or as in 250ms.
    #[arg(value_name = "INTERVAL", value_parser = parse::interval)]
    #[serde(with = "seconds")]
    pub stats_interval: Duration,

    /// Fill memcached.
    #[arg(short, long, group = "app")]
    pub memcached: bool,

    /// Run NAS CG over and over.
    #[arg(short, long, group = "app")]
    pub cg: bool,

    /// Touch all of memory and give it back, ten times.
    #[arg(short = 'h', long, group = "app")]
    pub memhog: bool,

    /// Fill redis, while it takes snapshots.
    #[arg(short, long, group = "app")]
    pub redis: bool,

    /// Multiply matrices, as a map-reduce.
    #[arg(short = 'M', long, alias = "metis", group = "app")]
    pub matrix: bool,

    /// Run redis, the multiplication and a pinned memhog at once.
    #[arg(short = 'x', long, group = "app")]
    pub mix: bool,

    /// Populate memory as it is mapped.
    #[arg(long)]
    pub eager: bool,

    /// How hard the kernel compacts ahead of need, from 0 to 100 [default: the kernel's, 20].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=100))]
    pub proactiveness: Option<u8>,

    /// How much to fill [default: all that the guest has available].
    #[arg(short, long, conflicts_with = "cg")]
    #[serde(with = "gib")]
    pub size: Option<Size>,

    /// How long CG or the multiplication goes on [default: 3 hours or 1 for each TiB].
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    #[arg(conflicts_with_all = ["memcached", "memhog", "redis", "mix"])]
    #[serde(with = "seconds")]
    pub duration: Option<Duration>,

    #[command(flatten)]
    #[serde(flatten)]
    pub class: Class,

    #[command(flatten)]
    #[serde(flatten)]
    pub snapshots: Snapshots,

    #[command(flatten)]
    #[serde(flatten)]
    pub guest: CaseStudyGuest,
}

impl Experiment for Fragmentation {
    const ID: Id = Id::Number(7);
    const EXAMPLES: &[&str] = &["exp00007 lab sim 10 -v 4 -m"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let (size, vm_size, eager) = (self.size, self.guest.shape.size(), self.eager);
        let redis = Redis {
            eager,
            ..self.snapshots.redis(size, vm_size)
        };
        let (app, workload) = if self.memcached {
            ("Memcached", Workload::Memcached(Memcached { size }))
        } else if self.cg {
            ("Cg", self.class.repeated(vm_size, self.duration))
        } else if self.memhog {
            ("Memhog", Workload::Memhog(Memhog { size, rounds: 10 }))
        } else if self.redis {
            ("Redis", Workload::Redis(redis))
        } else if self.mix {
            ("Mix", Workload::Mix(redis))
        } else {
            let matrix = workloads::matrix(size, vm_size, self.duration);
            ("MatrixMult2", matrix)
        };
        let name = Name::workload("fragmentation")
            .label("app", app)
            .switch("warmup", self.guest.warmup)
            .switch("eager", eager)
            .part("proactiveness", self.proactiveness);
        let buddyinfo = Source::file("/proc/buddyinfo");
        let mut spec = self
            .guest
            .running(workload, self.guest.extend_name(name), options)
            .monitor(Monitor::every(self.stats_interval, buddyinfo, "out"));
        if let Some(level) = self.proactiveness {
            spec = spec.set("/proc/sys/vm/compaction_proactiveness", level);
        }
        if self.mix && size.is_none() && !options.guest.uses_snapshots() {
            // A snapshot of redis may come to copy all of its third.
            let swap = Size::mib(vm_size.bytes() / MIB / 2 + 512);
            spec = spec.with_guest(|guest| guest.swap = Some(swap));
        }
        if eager {
            spec = spec
                .needs(OwnKernel::Instrumented)
                .set("/sys/module/mm_study/parameters/eager_paging", 1);
        }
        Ok(spec)
    }
}
