//! What idle and direct reclaim cost, when a workload takes its memory from a sleeping hog.

use formats::monitor::{Monitor, Source};
use formats::size::MIB;
use formats::workload::{Memcached, Memhog};

use super::prelude::*;
use super::workloads::{CaseStudyGuest, Class};

/// The original's. A smaller guest gets as much as its memory.
const SWAP: Size = Size::gib(10);
const RECLAIM_ORDER: &str = "/sys/module/mm_study/parameters/direct_reclaim_order";

#[derive(Default, clap::Args, Serialize, Deserialize)]
#[command(disable_help_flag = true, group = clap::ArgGroup::new("app").required(true))]
#[command(mut_arg("class", |arg| arg.conflicts_with_all(["memcached", "memhog"])))]
pub struct Reclaim {
    /// The guest time between samples: seconds, or as in 250ms.
    #[arg(value_name = "INTERVAL", value_parser = parse::interval)]
    #[serde(with = "seconds")]
    pub stats_interval: Duration,

    /// Fill memcached.
    #[arg(short, long, group = "app")]
    pub memcached: bool,

    /// Run NAS CG over and over.
    #[arg(short, long, group = "app")]
    pub cg: bool,

    /// Touch memory.
    #[arg(short = 'h', long, group = "app")]
    pub memhog: bool,

    /// Direct reclaim aims for 2^N times the usual pages, so 2 is the paper's 4x.
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    #[arg(allow_negative_numbers = true, value_parser = clap::value_parser!(i8).range(-5..=20))]
    pub factor: i8,

    /// How much the workload takes [default: as much as the hog: all memory and 80% of swap].
    #[arg(short, long, conflicts_with = "cg")]
    #[serde(with = "gib")]
    pub size: Option<Size>,

    /// How long CG goes on [default: 3 hours for each TiB].
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    #[arg(conflicts_with_all = ["memcached", "memhog"])]
    #[serde(with = "seconds")]
    pub duration: Option<Duration>,

    #[command(flatten)]
    #[serde(flatten)]
    pub class: Class,

    #[command(flatten)]
    #[serde(flatten)]
    pub guest: CaseStudyGuest,
}

impl Experiment for Reclaim {
    const ID: Id = Id::Number(8);
    const EXAMPLES: &[&str] = &["exp00008 lab sim 10 -v 4 -m"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let (vm_size, size) = (self.guest.shape.size(), self.size);
        let (name, workload) = if self.cg {
            ("swap_nas_cg", self.class.repeated(vm_size, self.duration))
        } else if self.memhog {
            ("swap_memhog", Workload::Memhog(Memhog { size, rounds: 1 }))
        } else {
            let memcached = Workload::Memcached(Memcached { size });
            ("swap_memcached_gen_data", memcached)
        };
        // The workload must fit, with its overheads, once the hog is gone.
        let needed_mib = workload.size().map_or(0, Size::bytes) / MIB / 8 * 9 + 512;
        let lacking = Size::mib(needed_mib.saturating_sub(vm_size.bytes() / MIB));
        let swap = SWAP.min(vm_size).max(lacking);

        let name = self.guest.extend_name(Name::workload(name));
        let (name, workload) = (name.part("factor", Some(self.factor)), workload.into());
        let spec = (self.guest).running(Workload::UnderPressure { workload }, name, options);
        Ok(spec
            .with_guest(|guest| guest.swap = Some(swap))
            .needs(OwnKernel::Instrumented)
            .set(RECLAIM_ORDER, self.factor)
            .monitor(Monitor::every(self.stats_interval, Source::Reclaim, "out")))
    }
}
