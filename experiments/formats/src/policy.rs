//! An application under a memory-management policy, as in CBMM, and what is collected meanwhile.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::program::WORK_DIR;

/// The summary's fact for the time that the paper compares.
pub const RUNTIME: &str = "runtime_seconds";
/// The fact that says whether the free lists were shuffled before they were fragmented.
pub const SHUFFLED: &str = "free_lists_shuffled";

pub fn profile_path(process: &str) -> String {
    format!("{WORK_DIR}/{process}.profile")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnderPolicy {
    pub app: App,
    pub policy: PolicySettings,
    /// The percentage of free memory to fragment first.
    pub fragmentation: Option<u8>,
    /// The process that collectors watch.
    pub watched: String,
    pub collectors: Vec<Collector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicySettings {
    pub mm_econ: bool,
    /// The processes that have a [`profile_path`].
    pub profiled: Vec<String>,
    pub asynczero: bool,
    pub hawkeye: bool,
    /// The process whose mostly-zero huge pages are split.
    pub debloated: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Collector {
    Smaps(Duration),
    UsedPages(Duration),
    #[serde(rename = "counters")]
    PerfStat,
    /// At the end, and at this interval too.
    Histograms(Option<Duration>),
    Trace {
        cycles: u64,
    },
    /// The same trace, as the original's BPF script prints it.
    Latencies {
        nanos: u64,
    },
    Damon(DamonIntervals),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DamonIntervals {
    pub sample_us: u64,
    pub aggregate_us: u64,
}
