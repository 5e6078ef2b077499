//! Running a workload, and keeping what it sends.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use formats::event::{Event, Progress};
use formats::message::{Output, Reply, Request, Run};
use formats::monitor::Monitor;
use formats::program::Input;
use formats::summary::Blame;
use formats::workload::Workload;

use super::{Session, unexpected};
use crate::agent::Unresponsive;
use crate::{fidelity, plan};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

impl Session<'_, '_> {
    /// Runs the workload, and records its times however it ends.
    pub(super) fn measure(&mut self) -> Result<()> {
        let before = self.clock_stats()?;
        let start = Instant::now();
        let mut guest_cycles = None;
        let result = self.work(&self.job.workload, &self.job.monitors, &mut guest_cycles);
        let wall_seconds = start.elapsed().as_secs_f64();
        let after = self.clock_stats()?;

        let guest_seconds = guest_cycles.map(|cycles| self.seconds(cycles));
        let summary = &mut self.report.summary;
        fidelity::count(
            &mut summary.fidelity,
            &before,
            &after,
            self.host.tsc_khz,
            wall_seconds,
        );
        summary.wall_seconds = wall_seconds;
        summary.guest_seconds =
            guest_seconds.unwrap_or(wall_seconds - summary.fidelity.hidden_seconds);
        summary.fidelity.slowdown = summary.slowdown();
        fidelity::mark_if_apart(summary);
        let is_shell = self
            .job
            .workload
            .program()
            .is_some_and(|it| it.input == Input::Terminal);
        if self.agent.visitors.have_come() && !is_shell {
            let mark = "`runner exec` or `runner shell` ran in the guest beside the workload";
            summary.fidelity.marks.push(mark.into());
        }
        result
    }

    /// `guest_cycles` is set if the agent saw the workload end, well or badly.
    pub(super) fn work(
        &mut self,
        workload: &Workload,
        monitors: &[Monitor],
        guest_cycles: &mut Option<u64>,
    ) -> Result<()> {
        let run = Run {
            workload: workload.clone(),
            tsc_khz: self.host.tsc_khz,
            monitors: monitors.into(),
            // The host's own are set as knobs, so that they are restored.
            settings: match (&self.plan.guest, workload) {
                (None, _) | (_, Workload::Collect { .. }) => Vec::new(),
                _ => [plan::limits(workload), self.job.settings.clone()].concat(),
            },
        };
        self.agent.send(&Request::Run(run.into()))?;
        self.is_working = true;
        let mut last_told: Option<Instant> = None;
        let mut last_heard = Instant::now();
        loop {
            let frame = if workload.may_be_silent() {
                (self.agent).receive_unless_hung(self.plan.hang_limit, self.report)?
            } else {
                self.agent.receive(self.plan.silence_limit, self.report)?
            };
            // Monitors go on beside a workload that has hung.
            if workload.may_be_silent() || !matches!(frame.0, Reply::Sample { .. }) {
                last_heard = Instant::now();
            }
            match frame {
                (Reply::Sample { extension }, payload) => {
                    self.report.results.append(&extension, &payload)?;
                    let limit = self.plan.silence_limit;
                    ensure!(last_heard.elapsed() < limit, Unresponsive::Silent(limit));
                }
                (
                    Reply::Output(Output::Progress {
                        filled_bytes,
                        total_bytes,
                    }),
                    _,
                ) => {
                    if last_told.is_none_or(|told| told.elapsed() >= PROGRESS_INTERVAL) {
                        last_told = Some(Instant::now());
                        let compression_ratio = self.report.summary.compression_ratio;
                        let progress = Progress {
                            filled_bytes,
                            total_bytes,
                            compression_ratio,
                        };
                        self.report.events.add(&Event::Progress(progress))?;
                    }
                    self.agent.send(&Request::Resume)?;
                }
                (Reply::Output(output), payload) => self.keep(output, payload)?,
                (Reply::Finished { cycles, error }, _) => {
                    self.is_working = false;
                    *guest_cycles = Some(cycles);
                    let blame =
                        |error| Blame::Workload.because(format!("the workload failed: {error}"));
                    return error.map_or(Ok(()), |error| Err(blame(error).into()));
                }
                (other, _) => bail!(unexpected(&other)),
            }
        }
    }

    pub(super) fn keep(&mut self, output: Output, payload: Vec<u8>) -> Result<()> {
        match output {
            Output::Append { extension } => self.report.results.append(&extension, &payload)?,
            Output::Header { extension } => self.report.results.set_header(&extension, payload)?,
            Output::Fact { name, value } => {
                self.report.summary.workload.insert(name, value);
                formats::far_memory::summarise(&mut self.report.summary);
            }
            Output::Warning(warning) => self.report.warn(warning),
            Output::Progress { .. } => {}
        }
        Ok(())
    }
}
