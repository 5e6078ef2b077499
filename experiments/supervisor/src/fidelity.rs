//! Calibrating the guest's clock, and judging whether a run's timings can be trusted.

use formats::message::ExitTimes;
use formats::summary::{Clock, Fidelity, Summary};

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
const UNCERTAIN_TOLERANCE: f64 = 0.05;

/// The cycles to take off each exit. The margin keeps that below the cheapest real exit, or the
/// guest's clock would go back.
pub fn exit_cycles(ExitTimes { exit, empty }: ExitTimes, clock: Clock) -> u64 {
    let margin = match clock {
        Clock::Counted => 0,
        Clock::Hardware | Clock::Nested | Clock::Emulated => {
            (exit.median - exit.min).max(exit.min / 4)
        }
    };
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
    let guest_seconds = (wall_seconds - fidelity.hidden_seconds).max(f64::MIN_POSITIVE);
    fidelity.uncertain_seconds = seconds(growth(|vcpu| vcpu.uncertain_cycles).sum(), tsc_khz);
    fidelity.uncertain_share = (fidelity.uncertain_seconds / guest_seconds).min(1.0);
    if after.iter().any(Stats::has_unstable_tsc) {
        let mark = "the host stopped trusting its TSC; see why in its kernel's log";
        fidelity.marks.push(mark.into());
    }
    let drifts = after.iter().map(|vcpu| vcpu.max_drift_cycles);
    fidelity.max_drift_cycles = drifts.max().unwrap_or(0);
}

/// Where nothing keeps vCPUs together, nothing counts how far their contact is misplaced.
pub fn mark_if_apart(summary: &mut Summary) {
    let (fidelity, machine) = (&mut summary.fidelity, &summary.machine);
    let cause = if machine.cores < 2 {
        return;
    } else if fidelity.hiding && fidelity.drift_limit_cycles == 0 {
        "their clocks ran freely; leave out --no_multicore_offsetting"
    } else if !fidelity.hiding && machine.pinned_to.is_empty() {
        "they shared the host's processors with nothing hidden; use fewer --cores"
    } else {
        return;
    };
    let mark = format!("vCPUs that waited for one another can be wrong by any amount, as {cause}");
    fidelity.marks.push(mark);
}

/// For a run whose result is the timing of its boot.
pub fn mark_if_boot_is_uncertain(summary: &mut Summary) {
    let fidelity = &mut summary.fidelity;
    let share = fidelity.boot_uncertain_seconds / summary.boot_seconds.unwrap_or(f64::INFINITY);
    fidelity
        .marks
        .extend(uncertainty_mark("its boot", share.min(1.0)));
}

fn uncertainty_mark(subject: &str, share: f64) -> Option<String> {
    (share > UNCERTAIN_TOLERANCE).then(|| {
        format!(
            "contact between vCPUs may have put {subject} out by {:.0}%; lower --quantum, or use \
             the counted clock",
            share * 100.0
        )
    })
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

    marks.extend(uncertainty_mark("its time", fidelity.uncertain_share));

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
        assert_eq!(cycles(478, 478, Clock::Counted), 470);
        assert_eq!(cycles(1000, 1020, Clock::Hardware), 742);
        assert_eq!(cycles(1000, 1600, Clock::Emulated), 392);
        assert_eq!(cycles(1000, 5000, Clock::Emulated), 0);
    }

    #[test]
    fn uncertain_time_or_an_unstable_tsc_marks_the_run() {
        let marks = |uncertain_cycles, flags| {
            let after = Stats {
                hidden_cycles: 9000,
                uncertain_cycles,
                flags,
                ..Stats::default()
            };
            let mut fidelity = Fidelity::default();
            count(&mut fidelity, &[Stats::default(); 2], &[after; 2], 1, 10.0);
            judge(&mut fidelity, ["", ""]);
            fidelity.marks.len()
        };
        assert_eq!([marks(24, 0), marks(26, 0), marks(0, 1)], [0, 1, 1]);
    }

    #[test]
    fn vcpus_that_nothing_keeps_together_mark_the_run() {
        let is_marked = |cores, hiding, drift_limit_cycles, pinned_to: &[usize]| {
            let mut summary = Summary::default();
            (summary.machine.cores, summary.machine.pinned_to) = (cores, pinned_to.into());
            summary.fidelity.hiding = hiding;
            summary.fidelity.drift_limit_cycles = drift_limit_cycles;
            mark_if_apart(&mut summary);
            !summary.fidelity.marks.is_empty()
        };
        assert!(is_marked(2, true, 0, &[0, 1]) && is_marked(2, false, 0, &[]));
        assert!(!is_marked(2, true, 100, &[]) && !is_marked(2, false, 0, &[0, 1]));
        assert!(!is_marked(1, true, 0, &[0]));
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
