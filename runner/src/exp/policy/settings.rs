//! The kernel's settings for a run under a policy. A host gets back its own value of each file that is named
//! here, so those that the agent will change are named too, with the value that they start at.

use formats::policy::{Collector, UnderPolicy};
use formats::sysfs::{ASYNCZERO, KDAMONDS, MM_ECON, THP};
use itertools::Itertools;
use plotting::cbmm::Addresses;

const HOUR_MS: &str = "3600000";

/// Huge pages for one process, in these ranges alone.
pub struct HugeRanges {
    pub process: String,
    pub ranges: Vec<Addresses>,
}

pub fn of(run: &UnderPolicy, huge: Option<&HugeRanges>) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let mut set = |dir, name, value: &str| settings.push((format!("{dir}/{name}"), value.into()));
    let policy = &run.policy;
    let (defrag, scan_sleep, alloc_sleep) = if policy.hawkeye {
        ("madvise", HOUR_MS, "60000")
    } else {
        ("always", "1000", "1000")
    };
    set(THP, "defrag", defrag);
    set(THP, "khugepaged/scan_sleep_millisecs", scan_sleep);
    set(THP, "khugepaged/alloc_sleep_millisecs", alloc_sleep);
    if run.fragmentation.is_some() {
        // kcompactd would undo the fragmentation, or mark its blocks as not worth compacting.
        set("/proc/sys/vm", "compaction_proactiveness", "0");
    }
    if policy.hawkeye {
        // Under pressure, huge pages that are over half zeros are split.
        set(THP, "khugepaged/max_ptes_none", "256");
        set(THP, "shrink_underused", "1");
        set(KDAMONDS, "nr_kdamonds", "0");
    }
    if policy.hawkeye || policy.asynczero {
        set(ASYNCZERO, "enabled", "N");
        set(ASYNCZERO, "mode", "1");
        set(ASYNCZERO, "count", "32768");
        set(ASYNCZERO, "sleep", "10");
    }
    if policy.mm_econ {
        set(MM_ECON, "enabled", "0");
        set(MM_ECON, "freq_mhz", "3000");
    }
    if let Some(HugeRanges { process, ranges }) = huge {
        let mut ranges = ranges.iter().map(|it| format!("{} {}", it.start, it.end));
        set(THP, "huge_addr_mode", "3");
        set(THP, "huge_addr_comm", process);
        set(THP, "huge_addr", &ranges.join(";"));
    }
    for collector in &run.collectors {
        match collector {
            Collector::Histograms(_) => set("/proc", "mm_stats_enable", "0"),
            Collector::Trace { .. } | Collector::Latencies { .. } => {
                set("/proc", "pftrace_enable", "0");
                set("/proc", "pftrace_threshold", "100000");
            }
            _ => {}
        }
    }
    settings
}
