//! redis, a matrix multiplication and a pinned memhog: three processes with a third of memory each.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use formats::app::App;
use formats::size::MIB;
use formats::workload::Redis;

use super::redis;
use crate::apps::builtin::Builtin;
use crate::cores::alongside;
use crate::memory;
use crate::procfs::Stats;
use crate::sink::Sink;

/// The other two go round and round until redis is full.
pub fn run(settings: &Redis, sink: &mut Sink) -> Result<()> {
    // With swap to fall back on, nothing has to be held back, so memory can really run low.
    let meminfo = Stats::meminfo()?;
    let has_swap = meminfo.get("SwapTotal")? > 0;
    let total_bytes = match settings.size {
        None if has_swap => meminfo.get("MemAvailable")?,
        size => memory::to_fill(size, sink)?,
    };
    let bytes = total_bytes / 3 / MIB * MIB;
    let redis_bytes = if has_swap {
        bytes
    } else {
        redis::leaving_room(bytes, settings)
    };

    let mut matrix = Builtin::start(&App::Matrix { bytes }, &[])?;
    matrix.repeat()?;
    let hog = |ended: &AtomicBool| {
        let mut rounds = 0u64;
        while rounds == 0 || !ended.load(Ordering::Relaxed) {
            Builtin::start(&App::Memhog { bytes }, &[])?.work()?;
            rounds += 1;
        }
        Ok(rounds)
    };
    let (rounds, ()) = alongside(hog, || redis::fill(redis_bytes, settings, sink))?;
    matrix.require_running()?;

    let vmstat = Stats::vmstat()?;
    sink.fact("filled_bytes", 3 * bytes)?;
    sink.fact("pinned_bytes", bytes)?;
    sink.fact("memhog_rounds", rounds)?;
    sink.fact("anonymous_pages_reclaimed", vmstat.or_zero("pgsteal_anon"))?;
    sink.fact("compaction_stalls", vmstat.or_zero("compact_stall"))
}
