//! DAMON, the kernel's sampler of how often memory is accessed.

use std::fs;
use std::ops::Range;

use anyhow::Result;
use formats::policy::DamonIntervals;
use formats::sysfs::KDAMONDS;

use super::process::Process;
use crate::procfs;

const MOST_REGIONS: u64 = 100;
const SCHEME: &str = "contexts/0/schemes/0";

/// A sampler for each process. There can be only one of these at a time.
pub struct Damon {
    count: usize,
}

pub struct Region {
    pub range: Range<u64>,
    /// The samples of the last aggregation that found it accessed.
    pub accesses: u64,
    /// For how many aggregations that has been much the same.
    pub age: u64,
}

fn set(index: usize, name: &str, value: impl std::fmt::Display) -> Result<()> {
    procfs::set(&format!("{KDAMONDS}/{index}/{name}"), value)
}

impl Damon {
    pub fn start(processes: &[Process], sampling: DamonIntervals) -> Result<Self> {
        let count = processes.len();
        procfs::set(&format!("{KDAMONDS}/nr_kdamonds"), count)?;
        let damon = Self { count };
        for (index, process) in processes.iter().enumerate() {
            set(index, "contexts/nr_contexts", 1)?;
            // A scheme that does nothing and matches everything is the way to see the regions.
            for (name, value) in [
                ("monitoring_attrs/intervals/sample_us", sampling.sample_us),
                ("monitoring_attrs/intervals/aggr_us", sampling.aggregate_us),
                ("monitoring_attrs/intervals/update_us", 1_000_000),
                ("monitoring_attrs/nr_regions/max", MOST_REGIONS),
                ("targets/nr_targets", 1),
                ("targets/0/pid_target", process.0.into()),
                ("schemes/nr_schemes", 1),
                ("schemes/0/access_pattern/sz/max", u64::MAX),
                ("schemes/0/access_pattern/nr_accesses/max", u32::MAX.into()),
                ("schemes/0/access_pattern/age/max", u32::MAX.into()),
            ] {
                set(index, &format!("contexts/0/{name}"), value)?;
            }
            set(index, "state", "on")?;
        }
        Ok(damon)
    }

    /// Waits for the end of an aggregation. The regions are in order of address.
    pub fn regions(&self, index: usize) -> Result<Vec<Region>> {
        set(index, "state", "update_schemes_tried_regions")?;
        let mut regions = Vec::new();
        for entry in fs::read_dir(format!("{KDAMONDS}/{index}/{SCHEME}/tried_regions"))? {
            let dir = entry?.path();
            let read = |name: &str| procfs::number(&format!("{}/{name}", dir.display()));
            if dir.is_dir() {
                regions.push(Region {
                    range: read("start")?..read("end")?,
                    accesses: read("nr_accesses")?,
                    age: read("age")?,
                });
            }
        }
        regions.sort_by_key(|region| region.range.start);
        Ok(regions)
    }
}

impl Drop for Damon {
    fn drop(&mut self) {
        // One whose process has ended is off already.
        (0..self.count).for_each(|index| drop(set(index, "state", "off")));
    }
}
