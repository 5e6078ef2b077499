//! The end of a run, however it came: the user's files, the last readings and the evidence.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use formats::event::Phase;
use formats::message::{GuestState, Reply, Request};
use formats::summary::{Blame, Failure};
use formats::workload::Workload;

use super::Session;
use crate::health;
use crate::report::Stopped;

/// How long a guest gets to describe itself after a failure.
const EVIDENCE_LIMIT: Duration = Duration::from_secs(15);
/// How long the user's files may take to come home from a run that was stopped.
const COLLECT_LIMIT: Duration = Duration::from_secs(600);

impl Session<'_, '_> {
    /// Brings home what the user asked to collect, and their services' logs. It comes after their
    /// command's `result`, in a process of its own, so that it happens however the command ended.
    pub(super) fn fetch_users_files(&mut self, result: Result<()>) -> Result<()> {
        if !matches!(self.job.warmup, Some(Workload::Prepare(_))) {
            return result;
        }
        let program = self.job.workload.program();
        let paths = program
            .map(|program| program.collect.clone())
            .unwrap_or_default();
        let wants_files = !paths.is_empty();
        let collect = Workload::Collect { paths };
        let Err(failure) = result else {
            return self.work(&collect, &[], &mut None);
        };
        if failure.is::<Stopped>() {
            self.agent.allow(COLLECT_LIMIT);
        }
        let collected = if self.end_workload() {
            self.work(&collect, &[], &mut None)
        } else {
            Err(anyhow!("the guest no longer answers"))
        };
        if wants_files && let Err(error) = collected {
            self.report
                .warn(format!("not all could be collected: {error:#}"));
        }
        Err(failure)
    }

    /// Takes the last readings.
    pub(super) fn collect(&mut self, mut result: Result<()>) -> Result<()> {
        result = result.and(self.report.begin(Phase::Collect));
        if let Some(mut build) = self.agent.host_build.take() {
            let facts = &mut self.report.summary.workload;
            facts.insert("host_objects_begun".into(), build.objects_begun().into());
            result = (result.and(build.check()))
                .and(self.report.results.write("kbuild", build.log().as_bytes()));
        }
        let state = match result {
            Ok(()) => self.describe().map_err(|error| result = Err(error)).ok(),
            Err(_) => self.describe_after_failure(),
        };
        self.is_responsive = state.is_some();
        self.report.host_stats = fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let vcpus = self.clock_stats().unwrap_or_default();
        if self.plan.guest.is_none() {
            return result;
        }

        if let Some(state) = state {
            for shortage in health::shortages(&state) {
                result = result.map_err(|error| name_cause(error, &shortage));
                self.report.warn(shortage);
            }
            let clock_source = Some(state.clock_source.clone()).filter(|name| !name.is_empty());
            self.report.summary.fidelity.clock_source_after = clock_source;
            self.note_state(state, true);
        }
        if self.job.fail_on_kernel_warning
            && let Some(first) = self.report.summary.kernel_warnings.first()
        {
            let message = format!("--fail_on_kernel_warning, and the kernel reported: {first}");
            result = result.and(Err(Blame::Workload.because(message).into()));
        }

        let guest = self.agent.guest().context("the run has no guest")?;
        result = result.and(guest.sample(self.report));
        let hidden: Vec<_> = vcpus
            .iter()
            .map(|vcpu| vcpu.hidden_cycles.to_string())
            .collect();
        self.report.host_stats += &format!("{}{}\n", guest.meter.describe(), hidden.join(" "));
        result
    }

    fn describe_after_failure(&mut self) -> Option<GuestState> {
        self.booted.then_some(())?;
        // Even a workload that cannot be killed leaves the agent able to answer.
        self.end_workload();
        self.agent.send(&Request::Describe).ok()?;
        self.await_evidence(EVIDENCE_LIMIT, |reply| match reply {
            Reply::State(state) => Some(state),
            _ => None,
        })
    }

    /// Kills the workload if it is still going, and says whether it has ended.
    pub(super) fn end_workload(&mut self) -> bool {
        if self.is_working && self.agent.send(&Request::Kill).is_ok() {
            let is_end = |reply| matches!(reply, Reply::Finished { .. }).then_some(());
            self.is_working = self.await_evidence(EVIDENCE_LIMIT, is_end).is_none();
        }
        !self.is_working
    }

    /// Waits for a reply that `pick` wants, and keeps the results that come before it.
    pub(super) fn await_evidence<T>(
        &mut self,
        limit: Duration,
        pick: impl Fn(Reply) -> Option<T>,
    ) -> Option<T> {
        let deadline = Instant::now() + limit;
        loop {
            match self.agent.receive_by(deadline)? {
                (Reply::Output(output), payload) => self.keep(output, payload).ok()?,
                (Reply::Sample { extension }, payload) => {
                    self.report.results.append(&extension, &payload).ok()?;
                }
                (reply, _) => {
                    if let Some(wanted) = pick(reply) {
                        return Some(wanted);
                    }
                }
            }
        }
    }
}

/// Adds to a workload's failure the shortage that is likely to have caused it.
fn name_cause(error: anyhow::Error, shortage: &str) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Failure {
            blame: Blame::Workload,
            message,
        }) => Blame::Workload
            .because(format!("{message}; {shortage}"))
            .into(),
        _ => error,
    }
}
