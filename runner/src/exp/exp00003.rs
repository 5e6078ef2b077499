//! memcached's latency in a guest, with and without continual compaction.

use std::time::Duration;

use formats::Size;
use formats::size::MIB;
use formats::workload::{Compaction, Workload};
use serde::Serialize;

use super::workloads;
use crate::harness::params::{in_gib, in_seconds};
use crate::harness::{self, Design, Experiment, Name};

/// Under `/sys/kernel/mm/transparent_hugepage`, to provoke compaction.
const HUGE_PAGE_SETTINGS: [(&str, &str); 4] = [
    ("defrag", "always"),
    ("khugepaged/defrag", "1"),
    ("khugepaged/alloc_sleep_millisecs", "1000"),
    ("khugepaged/scan_sleep_millisecs", "1000"),
];

#[derive(clap::Args, Serialize)]
pub struct GuestCompaction {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(value_name = "VMSIZE", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    vm_size: Size,

    /// The guest's cores.
    #[arg(short = 'C', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = harness::cores)]
    cores: u32,

    /// How much to fill. The guest swaps what it cannot hold [default: VMSIZE, and 9G more for
    /// each TiB of it up to the first].
    #[arg(short, long)]
    #[serde(serialize_with = "in_gib")]
    size: Option<Size>,

    #[command(flatten)]
    #[serde(flatten)]
    compactor: Compactor,
}

#[derive(clap::Args, Serialize)]
pub struct Compactor {
    /// Compact all of memory over and over, unless MODE is 0.
    #[arg(long = "continual_compaction", value_name = "MODE")]
    pub continual_compaction: Option<u32>,

    /// The time between counts of the pages moved.
    #[arg(long, value_name = "TIME", default_value = "60", value_parser = workloads::interval)]
    #[serde(serialize_with = "in_seconds", rename = "stats_interval")]
    interval: Duration,
}

impl Compactor {
    /// `place` says where the workload runs.
    pub fn design(&self, size: Size, place: impl FnOnce(Workload) -> Design) -> Design {
        let design = place(Workload::Compaction(Compaction {
            size,
            interval: self.interval,
            continual: self.continual_compaction.is_some_and(|mode| mode > 0),
        }));
        (HUGE_PAGE_SETTINGS.iter()).fold(design, |design, (name, value)| {
            design.set(
                &format!("/sys/kernel/mm/transparent_hugepage/{name}"),
                value,
            )
        })
    }
}

impl Experiment for GuestCompaction {
    const NUMBER: Option<u32> = Some(3);

    fn design(&self) -> Design {
        let guest_mib = self.vm_size.bytes() / MIB;
        let usual = Size::mib(guest_mib + 9 * guest_mib.min(1 << 20) / 1024);
        let size = self.size.unwrap_or(usual);
        let mode = self.compactor.continual_compaction;
        let name = Name::workload("memcached_per_page_thp_ops")
            .part("continual_compaction", Some(serde_json::json!(mode)))
            .size("size", Some(size))
            .size("vm_size", Some(self.vm_size));

        // Twice what does not fit beside the kernel and the allocator's overhead.
        let needed_mib = size.bytes() / MIB / 64 * 65 + guest_mib / 32 + 512;
        let swap_mib = 2 * needed_mib.saturating_sub(guest_mib);
        self.compactor.design(size, |workload| Design {
            swap: (swap_mib > 0).then_some(Size::mib(swap_mib)),
            ..Design::in_guest(self.vm_size, self.cores, name, workload)
        })
    }
}
