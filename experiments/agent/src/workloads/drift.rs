//! Passes timestamps between all cores while one of them faults, and keeps the worst that is seen.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use anyhow::Result;
use formats::workload::Drift;

use crate::sink::Sink;
use crate::{cores, memory, tsc};

pub fn run(settings: &Drift, sink: &mut Sink) -> Result<()> {
    let bytes = memory::to_fill(settings.size, sink)?;
    let cores = thread::available_parallelism()?.get();
    let (latest, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let all_pinned = Barrier::new(cores);
    sink.progress(0, bytes)?;

    let seen = cores::in_parallel(0..cores, |core| {
        all_pinned.wait();
        let start = tsc::now();
        let mut seen = Seen {
            previous: start,
            ..Seen::default()
        };
        let mut exchange = || {
            // Loaded first, so that on one true clock it could never be the later.
            let theirs = latest.load(Ordering::Acquire);
            let now = tsc::now();
            latest.fetch_max(now, Ordering::Release);
            seen.add(theirs, now);
            now.saturating_sub(start)
        };
        if core == 0 {
            let go_on = || tsc::duration(exchange()) < settings.duration;
            let faulted = memory::fault_while(bytes, go_on);
            is_over.store(true, Ordering::Relaxed);
            faulted?;
        } else {
            while !is_over.load(Ordering::Relaxed) {
                exchange();
            }
            // In case this core stood still until the end.
            exchange();
        }
        Ok(seen)
    })?;

    let each = |figure: fn(&Seen) -> u64| seen.iter().map(figure);
    sink.fact("fewest_readings", each(|s| s.readings).min())?;
    sink.fact("worst_lead_cycles", each(|s| s.worst_lead).max())?;
    sink.fact("longest_step_cycles", each(|s| s.longest_step).max())?;
    sink.fact("backward_steps", each(|s| s.backward_steps).sum::<u64>())?;
    sink.progress(bytes, bytes)
}

/// What one core saw.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    previous: u64,
    readings: u64,
    /// How far in its future another core's timestamp was.
    worst_lead: u64,
    longest_step: u64,
    backward_steps: u64,
}

impl Seen {
    fn add(&mut self, theirs: u64, now: u64) {
        self.readings += 1;
        self.worst_lead = self.worst_lead.max(theirs.saturating_sub(now));
        self.longest_step = self.longest_step.max(now.saturating_sub(self.previous));
        self.backward_steps += u64::from(now < self.previous);
        self.previous = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leads_jumps_and_steps_back_are_all_noticed() {
        let mut seen = Seen {
            previous: 100,
            ..Seen::default()
        };
        for (theirs, now) in [(90, 110), (150, 120), (150, 115), (150, 900)] {
            seen.add(theirs, now);
        }
        let worst = (seen.worst_lead, seen.longest_step, seen.backward_steps);
        assert_eq!(worst, (35, 785, 1));
    }
}
