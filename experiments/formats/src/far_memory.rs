//! Far memory, as DiME emulates it.

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::app::App;
use crate::size::PAGE;
use crate::summary::Summary;

/// The summary's fact that lists a [`Measured`] for each point.
pub const FACT: &str = "far_memory";
pub const POLICY_MODULE: &str = "/root/policy.ko";

/// Copies the first point's faults, if there are any points, to the top level of the summary.
pub fn summarise(summary: &mut Summary) {
    let points = summary.listed::<Measured>(FACT);
    summary.page_fault_breakdown = points.first().map(|point| point.faults);
    summary.page_faults = summary.page_fault_breakdown.map(|faults| faults.total());
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FarMemory {
    pub app: App,
    pub size: Size,
    /// Each of the others differs from the first in one setting.
    pub points: Vec<Point>,
    /// The eviction policy, as the kernel names it.
    pub policy: String,
    /// The policy is the module at [`POLICY_MODULE`].
    pub has_module: bool,
    /// Swap to a slow device takes DiME's place.
    pub is_system_wide: bool,
    pub shared_link: bool,
    pub beside: Option<Neighbour>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub local: Local,
    pub latency_ns: u64,
    pub bandwidth_bps: u64,
}

impl Point {
    pub fn delay_ns(&self) -> u64 {
        2 * self.latency_ns + 8 * PAGE * 1_000_000_000 / self.bandwidth_bps
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Local {
    /// Zero for no limit.
    Pages(u64),
    /// Of what the application keeps resident when all memory is local.
    Percent(f64),
}

/// Where a second server, under the same load, has its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Neighbour {
    Unemulated,
    OwnInstance,
    /// In the first server's instance, which is then twice as large.
    SamePool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    pub local_pages: u64,
    pub latency_ns: u64,
    pub bandwidth_bps: u64,
    pub faults: Breakdown,
    pub seconds: f64,
    /// The same with all memory local. A command is run that way only if its size is needed.
    pub local_seconds: Option<f64>,
    /// A command is one operation.
    pub operations: u64,
    /// The 99th percentile of a server's requests.
    pub tail_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breakdown {
    pub anonymous: u64,
    pub page_cache: u64,
    /// On pages that were local, and so neither delayed nor part of the total.
    pub duplicate: u64,
    pub evictions: u64,
    /// This and the rest are means over the delayed faults.
    pub delay_asked_ns: f64,
    pub delay_achieved_ns: f64,
    /// The part of the delay asked for that was a wait for the shared link.
    pub queued_ns: f64,
    pub handler_ns: f64,
    pub policy_ns: f64,
}

impl Breakdown {
    pub fn total(&self) -> u64 {
        self.anonymous + self.page_cache
    }
}

impl Measured {
    pub fn throughput(&self) -> f64 {
        self.operations as f64 / self.seconds
    }

    /// What a fault cost as the application saw it, the exception itself included.
    pub fn delay_seen_ns(&self) -> Option<f64> {
        let lost = self.seconds - self.local_seconds?;
        (self.faults.total() > 0).then(|| lost * 1e9 / self.faults.total() as f64)
    }
}
