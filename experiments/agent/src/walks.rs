//! The processor's own counts of page walks for data.

use std::fs;

use anyhow::{Context, Result};

use crate::perf::{Counter, Event, Mode};

/// It is absent in an emulator, and on AMD, whose processors count walks but not their cycles.
const PMU_NAME: &str = "/sys/bus/event_source/devices/cpu/caps/pmu_name";

/// Each is a pair: `DTLB_LOAD_MISSES` and `DTLB_STORE_MISSES`.
pub struct Events {
    /// `WALK_DURATION` or `WALK_ACTIVE`.
    pub cycles: [Event; 2],
    /// `WALK_COMPLETED`.
    pub walks: [Event; 2],
}

pub fn events() -> Option<Events> {
    let (events, cycles, walks) = match fs::read_to_string(PMU_NAME).ok()?.trim() {
        "sandybridge" | "ivybridge" => ([0x08, 0x49], 0x0400, 0x0200),
        "haswell" | "broadwell" => ([0x08, 0x49], 0x1000, 0x0e00),
        "skylake" | "icelake" => ([0x08, 0x49], 0x0100_1000, 0x0e00),
        "sapphire_rapids" | "granite_rapids" => ([0x12, 0x13], 0x0100_1000, 0x0e00),
        _ => return None,
    };
    let with = |mask: u64| events.map(|event| Event::raw(event | mask));
    Some(Events {
        cycles: with(cycles),
        walks: with(walks),
    })
}

pub struct WalkCycles([Counter; 2]);

impl WalkCycles {
    /// Follows process `pid`, if the processor can.
    pub fn start(pid: u32) -> Result<Option<Self>> {
        let Some(events) = events() else {
            return Ok(None);
        };
        let start = |event| Counter::start(event, Mode::Both, pid).context("cannot count walks");
        let [loads, stores] = events.cycles.map(start);
        Ok(loads?.zip(stores?).map(|pair| Self(pair.into())))
    }

    pub fn finish(self) -> Result<u64> {
        let read = |counter: &Counter| counter.read()?.context("no counter was free for walks");
        self.0.iter().map(read).sum()
    }
}
