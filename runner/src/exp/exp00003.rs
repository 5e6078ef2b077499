//! memcached's latency in a guest, with and without continual compaction.

use formats::size::MIB;
use formats::sysfs::THP;
use formats::workload::{Compaction, SecondThread};

use super::prelude::*;

const HUGE_PAGE_SETTINGS: [(&str, &str); 4] = [
    ("defrag", "always"),
    ("khugepaged/defrag", "1"),
    ("khugepaged/alloc_sleep_millisecs", "1000"),
    ("khugepaged/scan_sleep_millisecs", "1000"),
];

#[derive(clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional_size)]
pub struct GuestCompaction {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// How much to fill. The guest swaps what it cannot hold [default: VMSIZE, and 9G more for
    /// each TiB of it up to the first].
    #[arg(short, long)]
    #[serde(with = "gib")]
    pub size: Option<Size>,

    #[command(flatten)]
    #[serde(flatten)]
    pub compactor: Compactor,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub struct Compactor {
    /// Compact over and over. In a guest, 1 makes each move fail and 2 only the whole attempt.
    /// Otherwise, unless it is 0, all of memory is compacted as usual.
    #[arg(long = "continual_compaction", value_name = "MODE")]
    pub continual_compaction: Option<u32>,

    /// Have a second thread that only spins: the control for --continual_compaction.
    #[arg(long, conflicts_with = "continual_compaction")]
    #[serde(default)]
    pub spin: bool,

    /// The time between counts of the pages moved.
    #[arg(long, value_name = "TIME", default_value = "60", value_parser = parse::interval)]
    #[serde(with = "seconds", rename = "stats_interval")]
    pub interval: Duration,
}

impl Compactor {
    /// Only a guest has the kernel that can make compaction fail.
    pub fn second_thread(&self, is_in_guest: bool) -> Option<SecondThread> {
        match self.continual_compaction {
            None | Some(0) => self.spin.then_some(SecondThread::Spins),
            Some(mode @ 1..=2) if is_in_guest => Some(SecondThread::FailsToCompact(mode)),
            Some(_) => Some(SecondThread::CompactsAll),
        }
    }

    pub fn workload(&self, size: Size, is_in_guest: bool) -> Workload {
        Workload::Compaction(Compaction {
            size,
            interval: self.interval,
            beside: self.second_thread(is_in_guest),
        })
    }
}

pub(super) fn provoke_compaction(mut spec: RunSpec) -> RunSpec {
    for (name, value) in HUGE_PAGE_SETTINGS {
        spec = spec.set(&format!("{THP}/{name}"), value);
    }
    spec
}

impl Experiment for GuestCompaction {
    const ID: Id = Id::Number(3);
    const EXAMPLES: &[&str] = &["exp00003 lab sim 4 --continual_compaction 1"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let guest_mib = self.guest.size().bytes() / MIB;
        let usual = Size::mib(guest_mib + 9 * guest_mib.min(1 << 20) / 1024);
        let size = self.size.unwrap_or(usual);
        let mode = self.compactor.continual_compaction;
        let name = Name::workload("memcached_per_page_thp_ops")
            .part("continual_compaction", Some(serde_json::json!(mode)))
            .switch("spin", self.compactor.spin)
            .size("size", Some(size))
            .size("vm_size", self.guest.vm_size);

        // Swap takes twice what does not fit beside the kernel and the allocator's overhead.
        let needed_mib = size.bytes() / MIB / 64 * 65 + guest_mib / 32 + 512;
        let swap_mib = 2 * needed_mib.saturating_sub(guest_mib);
        let workload = self.compactor.workload(size, true);
        let mut spec = RunSpec::in_guest(options, self.guest, name, workload)
            .with_guest(|guest| guest.swap = (swap_mib > 0).then_some(Size::mib(swap_mib)));
        if let Some(SecondThread::FailsToCompact(_)) = self.compactor.second_thread(true) {
            spec = spec.needs(OwnKernel::Instrumented);
        }
        Ok(provoke_compaction(spec))
    }
}
