//! Calibrating the guest's clock, and judging whether a run's timings can be trusted.

use formats::message::ExitTimes;
use formats::summary::{Clock, Fidelity};

use crate::clock::Stats;
use crate::health;

const STALL_MESSAGES: [&str; 6] = [
    "soft lockup",
    "hard LOCKUP",
    "detected stall",
    "kthread starved",
    "blocked for more than",
    "Marking TSC unstable",
];
const STALLS_KEPT: usize = 20;
/// A sleep also includes the wake-up, which on an emulated processor takes milliseconds.
const SLEEP_TOLERANCE: f64 = 0.05;
const FORCED_TOLERANCE: f64 = 0.01;

/// The cycles to take off each exit. The margin keeps that below the cheapest real exit, or the
/// guest's clock would go back.
pub fn exit_cycles(times: ExitTimes, clock: Clock) -> u64 {
    match clock {
        Clock::Counted => times.exit.min.saturating_sub(times.empty.min + 10),
        Clock::Hardware | Clock::Nested | Clock::Emulated => rough_exit_cycles(times),
    }
}

/// The same from times that are noisy, or that are another VM's.
pub fn rough_exit_cycles(ExitTimes { exit, empty }: ExitTimes) -> u64 {
    let margin = (exit.median - exit.min).max(exit.min / 4);
    exit.min.saturating_sub(empty.min + margin)
}

pub fn residue_cycles(times: ExitTimes) -> u64 {
    times.exit.median.saturating_sub(times.empty.median)
}

/// Records what the vCPUs' clocks did between two readings.
pub fn count(
    fidelity: &mut Fidelity,
    before: &[Stats],
    after: &[Stats],
    tsc_khz: u64,
    wall_seconds: f64,
) {
    let growth = |counter: fn(&Stats) -> u64| {
        (before.iter().zip(after)).map(move |(old, new)| counter(new).saturating_sub(counter(old)))
    };
    let hidden_cycles = growth(|vcpu| vcpu.hidden_cycles).max().unwrap_or(0);
    fidelity.hidden_seconds = seconds(hidden_cycles, tsc_khz);
    fidelity.exits = growth(|vcpu| vcpu.exits).sum();
    fidelity.forced_cycles = growth(|vcpu| vcpu.forced_cycles).sum();
    let most_forced = growth(|vcpu| vcpu.forced_cycles).max().unwrap_or(0);
    let guest_seconds = wall_seconds - fidelity.hidden_seconds;
    fidelity.forced_share = seconds(most_forced, tsc_khz) / guest_seconds.max(f64::MIN_POSITIVE);
    let drifts = after.iter().map(|vcpu| vcpu.max_drift_cycles);
    fidelity.max_drift_cycles = drifts.max().unwrap_or(0);
}

pub fn seconds(cycles: u64, tsc_khz: u64) -> f64 {
    cycles as f64 / (tsc_khz as f64 * 1e3)
}

/// Fills in the stalls and the marks.
pub fn judge(fidelity: &mut Fidelity, guest_logs: [&str; 2]) {
    let is_stall = |line: &str| STALL_MESSAGES.iter().any(|message| line.contains(message));
    fidelity.stalls = health::distinct_lines(&guest_logs, is_stall, STALLS_KEPT);
    let marks = &mut fidelity.marks;
    if let Some(stall) = fidelity.stalls.first() {
        marks.push(format!("the guest logged a stall: {stall}"));
    }

    if fidelity.forced_share > FORCED_TOLERANCE {
        marks.push(format!(
            "{:.0}% of the guest's time is the host's, shown to keep the vCPUs together; raise \
             --drift_thresh",
            fidelity.forced_share * 100.0
        ));
    }

    let mut sources = (fidelity.clock_source_before.iter()).chain(&fidelity.clock_source_after);
    // The kernel starts on `tsc-early` and renames it a moment later.
    if let Some(source) = sources.find(|source| !source.starts_with("tsc")) {
        marks.push(format!("the guest kept time with {source}, not the TSC"));
    }
    if let Some(slept) = fidelity.sleep_seconds
        && fidelity.hiding
        && (slept - 1.0).abs() > SLEEP_TOLERANCE
    {
        marks.push(format!(
            "a sleep of one second took {slept:.3} s on the TSC"
        ));
    }
}

#[cfg(test)]
mod tests {
    use formats::message::Spread;

    use super::*;

    #[test]
    fn the_margin_follows_the_noise() {
        let cycles = |min, median, clock| {
            let empty = Spread { min: 8, median: 8 };
            exit_cycles(
                ExitTimes {
                    exit: Spread { min, median },
                    empty,
                },
                clock,
            )
        };
        assert_eq!(cycles(478, 478, Clock::Counted), 460);
        assert_eq!(cycles(1000, 1020, Clock::Hardware), 742);
        assert_eq!(cycles(1000, 1600, Clock::Emulated), 392);
        assert_eq!(cycles(1000, 5000, Clock::Emulated), 0);
    }

    #[test]
    fn forced_time_marks_the_run_past_one_percent() {
        let marks = |forced_cycles| {
            let after = Stats {
                hidden_cycles: 9000,
                forced_cycles,
                ..Stats::default()
            };
            let mut fidelity = Fidelity::default();
            count(&mut fidelity, &[Stats::default()], &[after], 1, 10.0);
            judge(&mut fidelity, ["", ""]);
            fidelity.marks.len()
        };
        assert_eq!((marks(9), marks(11)), (0, 1));
    }

    #[test]
    fn each_fault_of_the_clock_marks_the_run() {
        let marks = |source: &str, slept, log| {
            let mut fidelity = Fidelity {
                hiding: true,
                sleep_seconds: Some(slept),
                clock_source_after: Some(source.into()),
                ..Fidelity::default()
            };
            judge(&mut fidelity, [log, log]);
            (fidelity.marks.len(), fidelity.stalls.len())
        };
        assert_eq!(marks("tsc", 1.001, "[0.1] smp: Brought up 1 node"), (0, 0));
        assert_eq!(marks("jiffies", 1.001, ""), (1, 0));
        assert_eq!(marks("tsc", 0.4, ""), (1, 0));
        assert_eq!(
            marks(
                "tsc",
                1.0,
                "[9.0] rcu: INFO: rcu_sched self-detected stall on CPU"
            ),
            (1, 1)
        );
    }
}
