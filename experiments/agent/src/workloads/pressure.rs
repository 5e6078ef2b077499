//! Runs a workload in memory that is already full, so that all it takes has to be reclaimed.

use anyhow::Result;
use formats::size::MIB;

use super::memhog::{Hog, Pages};
use crate::procfs::{self, Stats};
use crate::sink::Sink;

pub fn run(workload: impl FnOnce(&mut Sink) -> Result<()>, sink: &mut Sink) -> Result<()> {
    let bytes = Stats::meminfo()?.get("MemAvailable")? / MIB * MIB;
    // Splitting a huge page frees its pages of zeros, which reclaim would then never count.
    let hog = Hog::take(bytes, Pages::Small, |done| sink.progress(done, bytes))?;
    sink.fact("hog_bytes", bytes)?;
    workload(sink)?;
    hog.check()?;

    let reclaim = procfs::study("reclaim")?;
    sink.fact("pages_swapped_out", Stats::vmstat()?.get("pswpout")?)?;
    sink.fact("direct_reclaims", reclaim.get("direct_runs")?)?;
    sink.fact("kswapd_passes", reclaim.get("kswapd_runs")?)
}
