//! The processor's own counts of page walks for data.

use std::fs;

use anyhow::{Context, Result};
use perf_event::Builder;
use perf_event::events::Raw;

use crate::instruments::perf::{Counter, Mode};

/// This file is absent in an emulator, and on AMD, whose processors count walks but not their cycles.
const PMU_NAME: &str = "/sys/bus/event_source/devices/cpu/caps/pmu_name";

/// Each is a pair of raw events: `DTLB_LOAD_MISSES` and `DTLB_STORE_MISSES`.
pub struct Events {
    /// `WALK_DURATION` or `WALK_ACTIVE`.
    pub cycles: [u64; 2],
    /// `WALK_COMPLETED`.
    pub walks: [u64; 2],
}

pub fn events() -> Option<Events> {
    events_of(fs::read_to_string(PMU_NAME).ok()?.trim())
}

/// The codes are those of Linux's `tools/perf/pmu-events`: a counter mask, a unit mask, an event.
fn events_of(pmu: &str) -> Option<Events> {
    let (cycles, walks) = match pmu {
        "sandybridge" => ([0x0408, 0x0449], [0x0208, 0x0249]),
        "ivybridge" => ([0x8408, 0x0449], [0x8208, 0x0249]),
        "haswell" | "broadwell" => ([0x1008, 0x1049], [0x0e08, 0x0e49]),
        "skylake" | "icelake" => ([0x0100_1008, 0x0100_1049], [0x0e08, 0x0e49]),
        "sapphire_rapids" | "granite_rapids" => ([0x0100_1012, 0x0100_1013], [0x0e12, 0x0e13]),
        _ => return None,
    };
    Some(Events { cycles, walks })
}

pub struct WalkCycles([Counter; 2]);

impl WalkCycles {
    /// Follows process `pid`, if the processor can.
    pub fn start(pid: u32) -> Result<Option<Self>> {
        let Some(events) = events() else {
            return Ok(None);
        };
        let start = |code| Counter::start(Builder::new(Raw::new(code)), Mode::Both, pid);
        let [loads, stores] = events
            .cycles
            .map(|code| start(code).context("cannot count walks"));
        Ok(loads?.zip(stores?).map(|pair| Self(pair.into())))
    }

    pub fn finish(self) -> Result<u64> {
        let read = |mut counter: Counter| counter.read()?.context("no counter was free for walks");
        self.0.into_iter().map(read).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ivy_bridge_has_its_own_unit_masks_for_loads() {
        let unit_masks = |pmu| {
            let events = events_of(pmu).unwrap();
            [events.cycles, events.walks].map(|pair| pair.map(|event| event >> 8))
        };
        assert_eq!(unit_masks("sandybridge"), [[0x04, 0x04], [0x02, 0x02]]);
        assert_eq!(unit_masks("ivybridge"), [[0x84, 0x04], [0x82, 0x02]]);
    }
}
