//! An `.mmu` file: what `perf stat` prints.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::cbmm::number::SPACERS;
use crate::text;

/// What Intel's processors have called the user's cycles in page walks, for loads and for stores.
pub const USER_WALK_CYCLES: [[&str; 2]; 2] = [
    [
        "dtlb_load_misses.walk_active:u",
        "dtlb_store_misses.walk_active:u",
    ],
    [
        "dtlb_load_misses.walk_duration:u",
        "dtlb_store_misses.walk_duration:u",
    ],
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counters {
    /// The count of each event. An event that the machine did not count has no value, which is not
    /// a zero.
    pub counts: BTreeMap<String, Option<u64>>,
    pub elapsed_seconds: Option<f64>,
}

impl Counters {
    pub fn load(path: &Path) -> Result<Self> {
        text::load(path, Self::parse)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut counters = Self::default();
        // Ratios follow a `#`, and the share of time that an event was counted is in brackets.
        let lines = text.lines().flat_map(|line| line.split(['#', '(']).next());
        for line in lines.map(str::trim) {
            if let Some(seconds) = line.strip_suffix("seconds time elapsed") {
                counters.elapsed_seconds = seconds.trim().replace(',', ".").parse().ok();
            } else if let Some((count, event)) = line.rsplit_once([' ', '\t']) {
                let count = count.trim();
                let digits = count.replace(|c| ".,".contains(c) || SPACERS.contains(&c), "");
                if digits.parse::<u64>().is_ok() || count.starts_with("<not ") {
                    counters.counts.insert(event.into(), digits.parse().ok());
                }
            }
        }
        ensure!(
            !counters.counts.is_empty(),
            "there are no counters; give the .mmu of a run with --mmu_overhead"
        );
        Ok(counters)
    }

    pub fn user_walk_cycles(&self) -> Option<u64> {
        let count = |event| *self.counts.get(event)?;
        (USER_WALK_CYCLES.into_iter())
            .find_map(|[load, store]| count(load)?.checked_add(count(store)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_in_any_locale_and_none_is_made_up() {
        let counters = Counters::parse(
            "# started on Mon May  4 10:00:00 2026
             Performance counter stats for './bench 10':

                 1,200,000      dtlb_load_misses.walk_active:u        (66.67%)
                    34.000      dtlb_store_misses.walk_active:u  #  5.1 K/sec
           <not supported>      cycles
                      1.00 msec task-clock

              12,500000000 seconds time elapsed
               0.001703000 seconds user",
        );
        let counters = counters.unwrap();
        assert_eq!(counters.user_walk_cycles(), Some(1_234_000));
        assert_eq!(
            (counters.counts.len(), counters.counts["cycles"]),
            (3, None)
        );
        assert_eq!(counters.elapsed_seconds, Some(12.5));
        assert!(Counters::parse("perf: command not found").is_err());
    }
}
