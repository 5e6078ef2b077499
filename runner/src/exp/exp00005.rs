//! How well NAS CG's own data compresses.

use formats::monitor::{Monitor, Source};
use formats::workload::Cg;

use super::prelude::*;
use super::workloads::{self, Class};

#[derive(Default, clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional_size)]
#[command(mut_args = GuestArgs::defaulting_to("2048"))]
pub struct NasCg {
    /// Stop iterating after this much guest time, if CG has not ended: seconds, or as in 90m.
    #[arg(value_parser = parse::time)]
    #[serde(with = "seconds")]
    pub duration: Duration,

    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// First touch all of the guest's memory with zeros.
    #[arg(short, long)]
    pub warmup: bool,

    /// Evict all of the guest's memory at the end, so that the ratio covers data that fits in the host.
    #[arg(long, conflicts_with_all = ["stock", "roomy"])]
    #[serde(default)]
    pub evict: bool,

    #[command(flatten)]
    #[serde(flatten)]
    pub class: Class,
}

impl Experiment for NasCg {
    const ID: Id = Id::Number(5);
    const EXAMPLES: &[&str] = &["exp00005 lab sim 60 4"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let class = self.class.of(self.guest.size());
        let name = Name::workload(&format!("nas_cg_class_{class:?}").to_lowercase())
            .size("vm_size", self.guest.vm_size)
            .part("cores", self.guest.cores);
        let workload = Workload::Cg(Cg {
            class,
            duration: self.duration,
            repeat: false,
        });
        let vmstat = Source::file("/proc/vmstat");
        Ok(RunSpec::in_guest(options, self.guest, name, workload)
            .with_guest(|guest| guest.vm.evict_at_end = self.evict)
            .warmup(self.warmup.then(|| workloads::warmup(None)))
            .monitor(Monitor::every(Duration::from_secs(1), vmstat, "vmstat")))
    }
}
