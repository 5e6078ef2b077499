//! Runs a workload once a sleeping hog has all of memory and most of swap. The workload's pages
//! then come from reclaim, and when swap is full the kernel kills the hog.

use anyhow::{Context, Result};
use formats::Size;
use formats::app::App;
use formats::size::MIB;
use formats::workload::Workload;

use super::memhog::{self, Pages};
use super::{memcached, perform};
use crate::apps::Application;
use crate::apps::builtin::Builtin;
use crate::memory;
use crate::procfs::{self, Stats};
use crate::servers::Memcached;
use crate::sink::Sink;

/// Of swap. The hog takes this much, and so does a workload that is given no size.
const PERCENT_TAKEN: u64 = 80;
const HOG_STEP_BYTES: u64 = 16 * MIB;

pub fn run(workload: &Workload, sink: &mut Sink) -> Result<()> {
    let meminfo = Stats::meminfo()?;
    let swap = meminfo.get("SwapFree")?;
    let swap_taken = swap / 100 * PERCENT_TAKEN;
    let total = meminfo.get("MemAvailable")? + swap_taken;
    let usual = memory::safe_share(total).context("too little memory is available")?;
    let bytes = |size: Option<Size>| size.unwrap_or(usual).bytes();

    let mut hog = Builtin::start(
        &App::Ballast {
            bytes: HOG_STEP_BYTES,
        },
        &[],
    )?;
    procfs::set(&format!("/proc/{}/oom_score_adj", hog.pid()), 1000)?;
    let mut hog_bytes = 0;
    while Stats::meminfo()?.get("SwapFree")? > swap - swap_taken {
        hog.work()?;
        hog_bytes += HOG_STEP_BYTES;
        sink.progress(hog_bytes.min(total), total)?;
    }
    sink.fact("hog_bytes", hog_bytes)?;

    // Linux does not write a page of zeros to swap.
    match workload {
        Workload::Memcached(it) => {
            memcached::fill(bytes(it.size), &[1; Memcached::VALUE_BYTES], sink)
        }
        Workload::Memhog(it) => {
            memhog::repeat(bytes(it.size), it.rounds.into(), Pages::ForSwap, sink)
        }
        _ => perform(workload, sink),
    }?;
    let was_killed = hog.was_killed()?;
    if !was_killed {
        hog.check()?;
    }

    let reclaim = procfs::study("reclaim")?;
    sink.fact("hog_was_killed", was_killed)?;
    sink.fact("pages_swapped_out", Stats::vmstat()?.get("pswpout")?)?;
    sink.fact("direct_reclaims", reclaim.get("direct_runs")?)?;
    sink.fact("kswapd_passes", reclaim.get("kswapd_runs")?)
}
