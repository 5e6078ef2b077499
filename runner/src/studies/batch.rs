//! Making a study's runs: their order, their repeats, resuming, and keeping what finished.

use std::path::Path;

use anyhow::Result;
use formats::summary::Outcome;
use plotting::Run;

use super::ledger::Ledger;
use super::metric::Metric;
use crate::exec::{self, Audience, link};
use crate::spec::RunSpec;
use crate::target::Target;
use crate::{error, ui};

pub struct Case {
    /// What the user is told is running.
    pub label: String,
    pub target: Target,
    pub spec: RunSpec,
    pub repeats: u16,
}

impl Case {
    /// A single run, which is labelled with its name.
    pub fn new(target: &Target, spec: RunSpec) -> Self {
        Self {
            label: spec.name.to_string(),
            target: target.clone(),
            spec,
            repeats: 1,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnFailure {
    Stop,
    /// Goes on after a workload that fails or times out, but not after a refusal or a lost host.
    GoOn,
}

pub struct Batch {
    ledger: Ledger,
    on_failure: OnFailure,
    /// Each run must have these, so that a mistyped one is found out by the first.
    pub metrics: Vec<Metric>,
    keys: Vec<String>,
    /// Why no more runs are made.
    stopped: Option<anyhow::Error>,
    missing: usize,
    /// The runs that ended without completing.
    pub failed: Vec<Run>,
}

impl Batch {
    pub fn new(study: &str, dir: &Path, on_failure: OnFailure) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::open(dir, study)?,
            on_failure,
            metrics: Vec::new(),
            keys: Vec::new(),
            stopped: None,
            missing: 0,
            failed: Vec::new(),
        })
    }

    /// Returns each case's completed runs, those of an earlier attempt included.
    pub fn run(&mut self, cases: &[Case]) -> Vec<Vec<Run>> {
        self.run_after(cases, |_| Ok(()))
    }

    /// The same, but `prepare` gets the index of each case that is about to use its host.
    pub fn run_after(
        &mut self,
        cases: &[Case],
        mut prepare: impl FnMut(usize) -> Result<()>,
    ) -> Vec<Vec<Run>> {
        let order = order(&cases.iter().map(|case| case.repeats).collect::<Vec<_>>());
        let mut completed = vec![Vec::new(); cases.len()];
        for (number, &(index, round)) in (1..).zip(&order) {
            let case = &cases[index];
            let title = format!("Run {number} of {}: {}", order.len(), case.label);
            let Some(run) = self.obtain(case, round, &title, || prepare(index)) else {
                self.missing += 1;
                continue;
            };
            if let Some(error) = self.metrics.iter().find_map(|it| it.of(&run).err()) {
                self.stopped.get_or_insert(error);
            }
            completed[index].push(run);
        }
        completed
    }

    /// Whether an earlier attempt completed the case's first run.
    pub fn has_done(&self, case: &Case) -> bool {
        let run = key(case, 0).ok().and_then(|key| self.fetched(case, &key));
        outcome(&run) == Some(Outcome::Completed)
    }

    /// Fails unless every run has completed.
    pub fn verdict(&mut self) -> Result<()> {
        match (self.stopped.take(), self.missing) {
            (Some(error), _) => Err(error.context("stopped; the same command resumes")),
            (None, 0) => Ok(()),
            (None, missing) => Err(error::workload(format_args!(
                "{missing} run(s) did not complete; the same command tries them again"
            ))),
        }
    }

    /// Like [`Batch::verdict`], and after a success the same command will measure afresh.
    pub fn finish(mut self) -> Result<()> {
        self.verdict()?;
        self.ledger.forget(&self.keys)
    }

    fn obtain(
        &mut self,
        case: &Case,
        round: u16,
        title: &str,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Option<Run> {
        let key = key(case, round)
            .map_err(|error| self.note_failure(error, true))
            .ok()?;
        self.keys.push(key.clone());
        let earlier = self.fetched(case, &key);
        if outcome(&earlier) == Some(Outcome::Completed) {
            let ledger = self.ledger.path.display();
            ui::note(format_args!("{title}: already done, by {ledger}"));
            return earlier;
        }
        if self.stopped.is_some() {
            return None;
        }

        ui::note(format_args!("\n{title}"));
        let result = prepare().and_then(|()| self.perform(case, &key));
        let is_new = |run: &Run| earlier.as_ref().is_none_or(|it| it.stem() != run.stem());
        let run = self.fetched(case, &key).filter(is_new);
        let Err(error) = result else {
            return run;
        };
        let is_workloads = matches!(outcome(&run), Some(Outcome::Failed | Outcome::TimedOut));
        self.note_failure(error, is_workloads);
        self.failed.extend(run);
        None
    }

    /// `is_local` says that the failure need not befall the other cases.
    fn note_failure(&mut self, error: anyhow::Error, is_local: bool) {
        if is_local && self.on_failure == OnFailure::GoOn {
            ui::error(&error);
        } else {
            self.stopped.get_or_insert(error);
        }
    }

    fn perform(&self, case: &Case, key: &str) -> Result<()> {
        let Case { target, spec, .. } = case;
        // A run outlives a runner that is killed, and may have ended well since.
        if let (Some(stem), None) = (self.ledger.stem(key)?, self.fetched(case, key)) {
            let host = link::open(|| target.connect())?;
            let (timeout, dir) = (spec.job.timeout, &spec.results_dir);
            let result = exec::attach(host, target, &stem, timeout, dir, Audience::Study);
            match result {
                Err(error) if outcome(&self.fetched(case, key)) != Some(Outcome::Cancelled) => {
                    ui::warn(format_args!("{error:#}"));
                }
                result => return result,
            }
        }
        let started = exec::start(target, spec, Audience::Study)?;
        self.ledger.record(key, started.stem())?;
        started.finish()
    }

    /// The key's latest run, if it has ended and all of its files are here.
    fn fetched(&self, case: &Case, key: &str) -> Option<Run> {
        let run = Run::of(&case.spec.results_dir.join(self.ledger.stem(key).ok()??)).ok()?;
        let mut files = run.summary.as_ref()?.files.iter();
        files.all(|it| run.file(it).is_file()).then_some(run)
    }
}

/// A case whose flags or input files have changed gets new keys, so its old runs are not reused.
fn key(case: &Case, round: u16) -> Result<String> {
    let (Case { label, target, .. }, fingerprint) = (case, case.spec.fingerprint()?);
    Ok(format!("{label} on {target}, round {round}, {fingerprint}"))
}

/// The index of each run's case, and its round. Odd rounds go backwards, as in A B B A, so that a
/// host that drifts favours no case.
fn order(repeats: &[u16]) -> Vec<(usize, u16)> {
    let mut order = Vec::new();
    for round in 0..repeats.iter().copied().max().unwrap_or(0) {
        let start = order.len();
        let cases = (0..repeats.len()).filter(|&index| round < repeats[index]);
        order.extend(cases.map(|index| (index, round)));
        if round % 2 == 1 {
            order[start..].reverse();
        }
    }
    order
}

fn outcome(run: &Option<Run>) -> Option<Outcome> {
    Some(run.as_ref()?.summary.as_ref()?.outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_alternate_and_leave_out_cases_that_are_done() {
        let cases =
            |repeats: &[u16]| -> Vec<usize> { order(repeats).iter().map(|run| run.0).collect() };
        assert_eq!(cases(&[3, 3]), [0, 1, 1, 0, 0, 1]);
        assert_eq!(cases(&[2, 1, 2]), [0, 1, 2, 2, 0]);
    }
}
