//! Several vCPUs against known answers, on the counted clock.

use anyhow::Result;
use formats::workload::Sharing;
use plotting::Run;

use super::counted::{self, GUEST};
use super::row::Bound::{AtMost, Within};
use super::row::*;
use crate::exp::clock_check::ClockCheck;

const FINEST_NS: u64 = 250;
/// Turns this long test that a run still bounds its own error.
const COARSE_NS: u64 = 100_000;

pub fn rows(setting: &Setting) -> Result<Vec<Benchmark>> {
    let names = [
        (2, ["locks-2", "futex-2", "overcommit-2"]),
        (8, ["locks-8", "futex-8", "overcommit-8"]),
        (64, ["locks-64", "futex-64", "overcommit-64"]),
    ];
    let mut rows = Vec::new();
    for (cores, [locks, futex, overcommit]) in names {
        let guest = Guest { setting, cores };
        rows.push(guest.locks(locks)?.large());
        rows.push(guest.futex(futex)?.large());
        rows.push(guest.overcommit(overcommit)?.large());
    }
    Ok(rows)
}

struct Guest<'a> {
    setting: &'a Setting,
    cores: u32,
}

impl Guest<'_> {
    fn sharing(&self, setting: &Setting, share: &[Sharing]) -> Result<LabRun> {
        setting.case(&ClockCheck {
            guest: setting.guest(GUEST, self.cores),
            faults: false,
            drift: None,
            share: share.into(),
            size: None,
        })
    }

    fn with_quantum(&self, quantum: Option<u64>, share: &[Sharing]) -> Result<LabRun> {
        let [_, _, hidden, _] = counted::settings(self.setting);
        self.sharing(
            &hidden.with(|options| options.guest.quantum = quantum),
            share,
        )
    }

    fn locks(&self, name: &'static str) -> Result<Benchmark> {
        let checks = [
            ("sharing nothing, % over one", Sharing::Nothing, 0.5),
            ("sections of 1 µs, % over", Sharing::ShortLock, 20.0),
            ("sections of 10 µs, % over", Sharing::Lock, 3.0),
            ("sections of 200 µs, % over", Sharing::LongLock, 3.0),
        ];
        let share = checks.map(|(_, kind, _)| kind);
        let usual = self.with_quantum(None, &share)?;
        let coarse = self.with_quantum(Some(COARSE_NS), &share)?;
        let mut row = Benchmark::new(name, &[&usual, &coarse]);
        for (label, kind, percent) in checks {
            row = (row
                .measure(label, over_alone(0, kind))
                .target(Within(percent)))
            .measure("  in long turns", over_alone(1, kind));
        }
        let error_over_bound = |run: usize| -> Formula {
            Box::new(move |runs| {
                let error = |kind| Ok((cycles(runs[run], kind)? - alone(runs[run], kind)?).abs());
                let errors: Result<f64> = share.into_iter().map(error).sum();
                Ok(errors? / uncertain_cycles(runs[run])?)
            })
        };
        Ok(row
            .measure("error / the run's own bound", error_over_bound(0))
            .target(AtMost(1.0))
            .measure("  in long turns", error_over_bound(1))
            .target(AtMost(1.0)))
    }

    fn futex(&self, name: &'static str) -> Result<Benchmark> {
        let [finest, usual, coarse] = [Some(FINEST_NS), None, Some(COARSE_NS)]
            .map(|quantum| self.with_quantum(quantum, &[Sharing::Futex]));
        let time: Number = |run| cycles(run, Sharing::Futex);
        Ok(Benchmark::new(name, &[&finest?, &usual?, &coarse?])
            .measure("% over the shortest turns", over(1, 0, time))
            .target(Within(5.0))
            .measure("  in long turns", over(2, 0, time)))
    }

    fn overcommit(&self, name: &'static str) -> Result<Benchmark> {
        let [_, roomy, hidden, _] = counted::settings(self.setting);
        let [roomy, hidden] = [roomy, hidden]
            .map(|setting| self.sharing(&setting, &[Sharing::Token, Sharing::Shootdown]));
        let token: Number = |run| cycles(run, Sharing::Token);
        let shootdowns: Number = |run| cycles(run, Sharing::Shootdown);
        Ok(Benchmark::new(name, &[&roomy?, &hidden?])
            .measure("a token, % over roomy", over(1, 0, token))
            .target(Within(1.0))
            .measure("  over one thread", over_alone(1, Sharing::Token))
            .measure("TLB shootdowns, % over roomy", over(1, 0, shootdowns))
            .target(Within(1.0)))
    }
}

fn cycles(run: &Run, kind: Sharing) -> Result<f64> {
    fact(run, &format!("{kind}_cycles"))
}

fn alone(run: &Run, kind: Sharing) -> Result<f64> {
    fact(run, &format!("{kind}_alone_cycles"))
}

fn over_alone(run: usize, kind: Sharing) -> Formula {
    Box::new(move |runs| {
        Ok(percent_over(
            cycles(runs[run], kind)?,
            alone(runs[run], kind)?,
        ))
    })
}

fn uncertain_cycles(run: &Run) -> Result<f64> {
    let summary = run.summary()?;
    Ok(summary.fidelity.uncertain_seconds * summary.tsc_khz as f64 * 1e3)
}
