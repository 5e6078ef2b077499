//! What the host's `/proc` says of its memory.

use anyhow::Result;
pub use formats::procfs::Stats;
use formats::size::PAGE;

/// Free pages on the per-CPU lists. `/proc/meminfo` leaves them out, and after a run they can be
/// an eighth of the host.
pub fn per_cpu_free_bytes() -> Result<u64> {
    let zoneinfo = formats::procfs::read("/proc/zoneinfo")?;
    let count = |line: &str| {
        line.trim()
            .strip_prefix("count:")?
            .trim()
            .parse::<u64>()
            .ok()
    };
    Ok(zoneinfo.lines().filter_map(count).sum::<u64>() * PAGE)
}
