//! What DiME's thesis found (IIT Bombay, 2017).

use anyhow::{Context, Result};
use formats::far_memory::{FACT, Measured};
use itertools::Itertools;

use super::PaperRun::Far;
use super::{Against, Finding, Judge, Judgement, Time};
use crate::sweeps::Points;
use crate::sweeps::far_memory::{self, Quantity, Setting};
use crate::{Run, report};
use FarRun::*;

pub const FINDINGS: [&Finding; 3] = [&DELAY, &OVERHEAD, &ISOLATION];

/// All but the first are of redis. Those on swap emulate the whole system, and not with DiME.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FarRun {
    /// GUPS over links of several latencies.
    Delays,
    NoDelay,
    NoDelayOnSwap,
    Alone,
    BesideUnemulated,
    BesideInstance,
    InPool,
    AloneOnSwap,
    InPoolOnSwap,
}

const DELAY: Finding = Finding {
    id: "delay",
    title: "Figure 5.1: a fault takes as long as was asked",
    paper: "The delay is about 70 ns too long at any length. A program sees 2.87 µs more than the 20 µs that were asked for.",
    rule: "each delay is within 250 ns as the kernel times it, and within 1 µs or 3% as the workload does, provided that three are longer than the fault itself. Shorter ones are left out",
    judge: Judge::Runs {
        runs: &[Far(Delays)],
        control: &[],
        rule: |runs| {
            let sweep = [points(runs[0], "GUPS")?];
            let floor_ns =
                (sweep[0].points.iter()).map(|it| it.faults.handler_ns + it.faults.policy_ns);
            let floor_ns = floor_ns.fold(0.0, f64::max);
            let possible = sweep[0]
                .points
                .iter()
                .filter(|it| it.faults.delay_asked_ns > floor_ns);
            let (mut passes, mut kernel, mut seen) = (true, 0.0f64, 0.0f64);
            for point in possible.clone() {
                let asked = point.faults.delay_asked_ns;
                let errors =
                    [point.faults.delay_achieved_ns, cost_ns(point)?].map(|ns| (ns - asked).abs());
                passes &= errors[0] <= 250.0 && errors[1] <= (0.03 * asked).max(1000.0);
                (kernel, seen) = (kernel.max(errors[0]), seen.max(errors[1]));
            }
            Judgement::new(
                passes,
                [report::figure(&far_memory::delay_chart(&sweep), "")],
            )
            .merit(
                "Worst error, as the kernel times it",
                "70 ns",
                Time(kernel / 1e9),
            )
            .merit("As the workload does", "2.87 µs", Time(seen / 1e9))
            .merit(
                "The shortest possible delay",
                "4.85 µs",
                Time(floor_ns / 1e9),
            )
            .provided(
                possible.count() >= 3,
                "faults are too slow here; use a lab with --clock counted",
            )
            .unless_failed_by_noise(runs[0])
        },
    },
};

const OVERHEAD: Finding = Finding {
    id: "overhead",
    title: "Table 5.3: DiME's faults cost less than those of emulating the whole system",
    paper: "With no delay, a fault takes 4.85 µs in DiME and 7.81 µs when the system swaps to a disk in RAM.",
    rule: "DiME's cost at most 0.8 times as much, provided that each had 1,000 faults, and not in an emulator's real time",
    judge: Judge::Runs {
        runs: &[Far(NoDelay), Far(NoDelayOnSwap)],
        control: &[],
        rule: |runs| {
            let (dime, swap) = (
                &points(runs[0], "")?.points[0],
                &points(runs[1], "")?.points[0],
            );
            // So short a time is lost in the difference of two passes, and the kernel has timed it.
            let cost = Against(
                Time(dime.faults.delay_achieved_ns / 1e9),
                Time(cost_ns(swap)? / 1e9),
            );
            Judgement::new(cost.ratio() <= 0.8, [])
                .merit(
                    "A fault, DiME against the whole system",
                    "0.62x: 4.85 µs against 7.81 µs",
                    cost,
                )
                .provided(
                    dime.faults.total().min(swap.faults.total()) >= 1000,
                    "a run had too few faults",
                )
                .provided_quiet(runs[0])
        },
    },
};

const ISOLATION: Finding = Finding {
    id: "isolation",
    title: "Figure 5.4: a second server does not disturb DiME, as it does a whole system",
    paper: "Under DiME, redis has about the same faults alone, beside another server, or sharing twice the memory with it. When the whole system is emulated, they differ widely.",
    rule: "a neighbour changes a server's faults by at most 10% under DiME, and by over twice as much in the whole system, provided that each point had 1,000 faults",
    judge: Judge::Runs {
        runs: &[
            Far(Alone),
            Far(BesideUnemulated),
            Far(BesideInstance),
            Far(InPool),
            Far(AloneOnSwap),
            Far(InPoolOnSwap),
        ],
        control: &[],
        rule: |runs| {
            const LABELS: [&str; 6] = [
                "DiME, alone",
                "DiME, unemulated neighbour",
                "DiME, two instances",
                "DiME, one pool",
                "whole system, alone",
                "whole system, two servers",
            ];
            const SERVERS_COUNTED: [f64; 6] = [1.0, 1.0, 1.0, 2.0, 1.0, 2.0];

            let sweeps: Vec<_> = runs
                .iter()
                .zip(LABELS)
                .map(|(run, label)| points(run, label))
                .try_collect()?;
            let faults = |at: usize| {
                (sweeps[at].points.iter())
                    .map(move |it| it.faults.total() as f64 / SERVERS_COUNTED[at])
            };
            let change = |alone, beside| {
                let changes = faults(alone)
                    .zip(faults(beside))
                    .map(|(a, b)| (b / a - 1.0).abs());
                100.0 * changes.fold(0.0, f64::max)
            };
            let (dime, swap) = (
                (1..4).map(|at| change(0, at)).fold(0.0, f64::max),
                change(4, 5),
            );
            let chart = far_memory::chart(&sweeps, Setting::Local, Quantity::Throughput)?;
            let shown = [
                report::figure(&chart, ""),
                report::table(&far_memory::table(&sweeps)),
            ];
            Ok(Judgement::new(dime <= 10.0 && swap > 2.0 * dime, shown)
                .merit(
                    "Most that a neighbour changes the faults, in DiME",
                    "Almost nothing",
                    format_args!("{dime:.1}%"),
                )
                .merit("In the whole system", "Much", format_args!("{swap:.1}%"))
                .provided(
                    (0..runs.len())
                        .flat_map(faults)
                        .all(|count| count >= 1000.0),
                    "a point had too few faults",
                ))
        },
    },
};

fn points(run: &Run, label: &str) -> Result<Points<Measured>> {
    Points::of(run, FACT, Some(label)).context("a run has no points")
}

fn cost_ns(point: &Measured) -> Result<f64> {
    point.delay_seen_ns().context("a run had no faults")
}
