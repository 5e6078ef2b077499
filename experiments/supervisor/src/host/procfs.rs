//! Files such as `/proc/meminfo`, `/proc/vmstat` and `/proc/PID/status`.

use std::fs;

use anyhow::{Context, Result};
use formats::size::{KIB, PAGE};

/// Lines of a name and a number.
#[derive(Default)]
pub struct Counters(pub String);

impl Counters {
    pub fn read(path: &str) -> Result<Counters> {
        fs::read_to_string(path)
            .map(Counters)
            .context(path.to_owned())
    }

    pub fn meminfo() -> Result<Counters> {
        Counters::read("/proc/meminfo")
    }

    /// A counter, in bytes if it has a unit. One that the kernel does not keep is zero.
    pub fn get(&self, name: &str) -> u64 {
        let value = (self.0.lines())
            .find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' ']))
            .unwrap_or_default();
        let (number, unit) = value
            .strip_suffix("kB")
            .map_or((value, 1), |number| (number, KIB));
        number.trim().parse().unwrap_or(0) * unit
    }
}

/// Free pages on the per-CPU lists. `/proc/meminfo` leaves them out, and after a run they can be
/// an eighth of the host.
pub fn per_cpu_free_bytes() -> Result<u64> {
    let zoneinfo = fs::read_to_string("/proc/zoneinfo").context("/proc/zoneinfo")?;
    let counts = zoneinfo
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix("count:"));
    Ok(counts
        .flat_map(|count| count.trim().parse::<u64>())
        .sum::<u64>()
        * PAGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_whole() {
        let counters = Counters("Zswapped:  8 kB\nZswap:\t 2 kB\npswpout 7\n".into());
        let values = ["Zswap", "Zswapped", "pswpout", "Absent"].map(|name| counters.get(name));
        assert_eq!(values, [2048, 8192, 7, 0]);
    }
}
