//! Several vCPUs against known answers, on the counted clock. Beside each check is the same with
//! nothing hidden, which must fail, and in long turns, which must be right or be marked.

use anyhow::Result;
use formats::Size;
use formats::workload::Sharing;
use itertools::Itertools;
use plotting::Run;
use serde_json::json;

use super::counted::{self, GUEST};
use super::row::Bound::{AtLeast, AtMost, Within};
use super::row::*;
use crate::exp::clock_check::ClockCheck;

const FINEST_NS: u64 = 250;
const COARSE_NS: u64 = 100_000;
const BOOT_NS: u64 = 50_000;
/// A timing that is further out than this must be marked.
const WRONG_PERCENT: f64 = 5.0;
/// More than the small lab has.
const BALLAST: Size = Size::mib(768);
/// The small lab, and room for a compiler. With less, many vCPUs evict their own kernel.
const BUSY_LAB: Size = Size::mib(848);
/// A random layout, and lists of free pages that are refilled in thousands, each move the cost of
/// a page fault from boot to boot.
const REPEATABLE: &str =
    "cryptomgr.notests nokaslr norandmaps sysctl.vm.percpu_pagelist_high_fraction=100000";

const LOCKS: [(&str, Sharing, f64); 4] = [
    ("sharing nothing, % over one", Sharing::Nothing, 0.5),
    ("sections of 1 µs, % over", Sharing::ShortLock, 20.0),
    ("sections of 10 µs, % over", Sharing::Lock, 3.0),
    ("sections of 200 µs, % over", Sharing::LongLock, 3.0),
];
const FAULTING: [(&str, Sharing); 3] = [
    ("a token, % over", Sharing::Token),
    ("TLB shootdowns, % over", Sharing::Shootdown),
    ("memcached, % over", Sharing::Memcached),
];

pub fn rows(setting: &Setting) -> Result<Vec<Benchmark>> {
    let setting = setting.with(|options| {
        options.guest.append.push(REPEATABLE.into());
        options.guest.boot_quantum = Some(BOOT_NS);
    });
    let [_, roomy, hidden, shown] = &counted::settings(&setting);
    let in_turns = |ns| hidden.with(|options| options.guest.quantum = Some(ns));
    let (finest, coarse) = (&in_turns(FINEST_NS), &in_turns(COARSE_NS));
    let mut rows = Vec::new();
    for cores in [2, 8, 64] {
        let guest = Guest {
            cores,
            roomy,
            hidden,
            shown,
            finest,
            coarse,
        };
        rows.extend([
            guest.locks()?,
            guest.futex()?,
            guest.overcommit()?,
            guest.busy()?,
            guest.repeats()?,
        ]);
        if cores < 64 {
            rows.push(guest.no_pause()?);
        }
    }
    Ok(rows.into_iter().map(Benchmark::large).collect())
}

struct Guest<'a> {
    cores: u32,
    roomy: &'a Setting,
    hidden: &'a Setting,
    shown: &'a Setting,
    finest: &'a Setting,
    coarse: &'a Setting,
}

/// For the run at an index, how far out a kind of sharing is, in cycles and in percent.
type Error = fn(&[&Run], usize, Sharing) -> Result<(f64, f64)>;

impl Guest<'_> {
    fn row(&self, name: &str, cases: &[LabRun]) -> Benchmark {
        let name = format!("{name}-{}", self.cores);
        Benchmark::new(&name, &cases.iter().collect_vec())
    }

    fn case(&self, setting: &Setting, share: &[Sharing], size: Option<Size>) -> Result<LabRun> {
        let is_shown = setting.options.guest.disable_tsc;
        let mut case = if is_shown { self.hidden } else { setting }.case(&ClockCheck {
            guest: self.hidden.guest(GUEST, self.cores),
            faults: false,
            drift: None,
            share: share.into(),
            size: size.map(|size| self.hidden.size(size)),
        })?;
        if is_shown
            && let Some(hiding) = (case.spec.job.guest.as_mut()).and_then(|it| it.hiding.as_mut())
        {
            hiding.boot_only = true;
            return case.apart(json!({ "hidden_in_boot_only": true }));
        }
        Ok(case)
    }

    /// Hidden, in long turns and not hidden.
    fn three_ways(&self, share: &[Sharing], size: Option<Size>) -> Result<Vec<LabRun>> {
        let case = |setting| self.case(setting, share, size);
        [self.hidden, self.coarse, self.shown]
            .into_iter()
            .map(case)
            .collect()
    }

    /// Two rows share these runs, since a boot takes longer than the checks.
    fn lock_runs(&self) -> Result<Vec<LabRun>> {
        let kinds = LOCKS.map(|(_, kind, _)| kind);
        self.three_ways(&[&kinds[..], &[Sharing::Futex]].concat(), None)
    }

    fn locks(&self) -> Result<Benchmark> {
        Ok(judged(
            self.row("locks", &self.lock_runs()?),
            &LOCKS,
            over_alone,
        ))
    }

    fn futex(&self) -> Result<Benchmark> {
        let mut cases = self.lock_runs()?;
        cases.push(self.case(self.finest, &[Sharing::Futex], None)?);
        let checks = [("% over the shortest turns", Sharing::Futex, 5.0)];
        Ok(judged(self.row("futex", &cases), &checks, over_last))
    }

    fn overcommit(&self) -> Result<Benchmark> {
        let kinds = FAULTING.map(|(_, kind)| kind);
        let mut cases = self.three_ways(&kinds, Some(BALLAST))?;
        cases.push(self.case(self.roomy, &kinds, Some(BALLAST))?);
        let fullness =
            |run: &Run| Ok(fact(run, "filled_bytes")? / run.summary()?.host_bytes as f64);
        let row = (self.row("overcommit", &cases))
            .measure("filled / host", of(0, fullness))
            .target(AtLeast(1.0));
        let checks = FAULTING.map(|(label, kind)| (label, kind, 1.0));
        Ok(judged(row, &checks, over_last))
    }

    fn busy(&self) -> Result<Benchmark> {
        let kinds = FAULTING.map(|(_, kind)| kind);
        let idle = |setting| self.case(setting, &kinds, Some(BALLAST));
        let busy = |setting| {
            let mut case = idle(setting)?.apart(json!({ "busy_host": true }))?;
            case.spec.job.busy_host = true;
            case.lab.memory = BUSY_LAB;
            anyhow::Ok(case)
        };
        let cases = [busy(self.hidden)?, busy(self.shown)?, idle(self.roomy)?];
        let mut row = self.row("busy", &cases).with_controls(1..2);
        for (label, kind) in FAULTING {
            row = row.twins(
                label,
                Within(1.0),
                [0, 1].map(|run| percent(over_last, run, kind)),
            );
        }
        Ok(row)
    }

    fn repeats(&self) -> Result<Benchmark> {
        let settings = [[self.hidden; 5].as_slice(), &[self.shown; 2]].concat();
        let case = |(repeat, setting): (usize, _)| {
            (self.case(setting, &[Sharing::Lock], None)?).apart(json!({ "repeat": repeat }))
        };
        let cases: Vec<_> = settings.into_iter().enumerate().map(case).try_collect()?;
        let spreads = [0..5, 5..7].map(|range| -> Formula {
            Box::new(move |runs| {
                let times = runs[range.clone()]
                    .iter()
                    .map(|run| cycles(run, Sharing::Lock));
                let range = times.process_results(|times| times.minmax().into_option())?;
                Ok(range.map_or(0.0, |(least, most)| percent_over(most, least)))
            })
        });
        Ok((self.row("repeats", &cases).with_controls(5..7)).twins(
            "slowest of five, % over",
            AtMost(0.5),
            spreads,
        ))
    }

    /// Such a spin cannot be placed well, so the run need only own up to it.
    fn no_pause(&self) -> Result<Benchmark> {
        let kind = Sharing::BusyLock;
        let marks: Number = |run| Ok(run.marks().len() as f64);
        Ok(
            (self.row("no-pause", &[self.case(self.hidden, &[kind], None)?]))
                .measure("sections of 10 µs, % over", percent(over_alone, 0, kind))
                .measure(
                    "error / the run's own bound",
                    over_bound(over_alone, 0, vec![kind]),
                )
                .target(AtMost(1.0))
                .measure("marks", of(0, marks))
                .target(AtLeast(1.0)),
        )
    }
}

/// For a row that starts with [`Guest::three_ways`].
fn judged(mut row: Benchmark, checks: &[(&'static str, Sharing, f64)], error: Error) -> Benchmark {
    for &(label, kind, target) in checks {
        let [hidden, coarse, shown] = [0, 1, 2].map(|run| percent(error, run, kind));
        row =
            (row.twins(label, Within(target), [hidden, shown])).measure("  in long turns", coarse);
    }
    honest(
        row.with_controls(1..3),
        checks.iter().map(|check| check.1).collect(),
        error,
    )
}

/// Whether each of the three ways knew its own error.
fn honest(row: Benchmark, kinds: Vec<Sharing>, error: Error) -> Benchmark {
    let row = (row.measure("% of the run that is uncertain", of(0, uncertain_percent)))
        .measure(
            "error / the run's own bound",
            over_bound(error, 0, kinds.clone()),
        )
        .target(AtMost(1.0))
        .measure("  in long turns", over_bound(error, 1, kinds.clone()))
        .target(AtMost(1.0));
    let unmarked: Formula = Box::new(move |runs| {
        let unmarked = (0..3).filter(|&run| runs[run].marks().is_empty());
        let errors =
            (unmarked.cartesian_product(&kinds)).map(|(run, &kind)| error(runs, run, kind));
        let wrong = errors.filter_ok(|error| error.1.abs() > WRONG_PERCENT);
        Ok(wrong.process_results(|wrong| wrong.count())? as f64)
    });
    (row.measure("wrong timings with no mark", unmarked)).target(AtMost(0.0))
}

fn over_bound(error: Error, run: usize, kinds: Vec<Sharing>) -> Formula {
    Box::new(move |runs| {
        let errors = kinds
            .iter()
            .map(|&kind| Ok(error(runs, run, kind)?.0.abs()));
        Ok(errors.sum::<Result<f64>>()? / uncertain_cycles(runs[run])?)
    })
}

fn percent(error: Error, run: usize, kind: Sharing) -> Formula {
    Box::new(move |runs| Ok(error(runs, run, kind)?.1))
}

fn over_alone(runs: &[&Run], run: usize, kind: Sharing) -> Result<(f64, f64)> {
    let alone = fact(runs[run], &format!("{kind}_alone_cycles"))?;
    Ok(excess(cycles(runs[run], kind)?, alone))
}

/// The last of a row's runs is the reference.
fn over_last(runs: &[&Run], run: usize, kind: Sharing) -> Result<(f64, f64)> {
    let reference = cycles(runs[runs.len() - 1], kind)?;
    Ok(excess(cycles(runs[run], kind)?, reference))
}

fn excess(value: f64, reference: f64) -> (f64, f64) {
    (value - reference, percent_over(value, reference))
}

fn cycles(run: &Run, kind: Sharing) -> Result<f64> {
    fact(run, &format!("{kind}_cycles"))
}

fn uncertain_cycles(run: &Run) -> Result<f64> {
    let summary = run.summary()?;
    Ok(summary.fidelity.uncertain_seconds * summary.tsc_khz as f64 * 1e3)
}
