//! One run from start to end: tune, boot, calibrate, work, collect, restore.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use formats::event::{Event, Phase, Progress};
use formats::job::Job;
use formats::kernel;
use formats::message::{ExitTimes, GuestState, Output, Reply, Request, Run};
use formats::monitor::Monitor;
use formats::paths::GUEST_KERNEL;
use formats::summary::{Blame, Failure};
use formats::workload::Workload;

use crate::agent::{Agent, Unresponsive};
use crate::clock::{self, GuestClock};
use crate::guest::Guest;
use crate::host::build::KernelBuild;
use crate::host::knobs::Knobs;
use crate::host::lock::HostLock;
use crate::host::probe::Facts;
use crate::host::procfs::Counters;
use crate::plan::{GuestPlan, Plan};
use crate::report::{self, Report, Stopped};
use crate::signals::{Order, Orders, Terminated};
use crate::{fidelity, health, host, journal, qemu};

/// KVM says this when it has misjudged the TSC's rate, and then fires every timer late.
const BAD_TSC_RATE: &str = "user requested TSC rate below hardware speed";
/// How long a guest gets to describe itself after a failure.
const EVIDENCE_LIMIT: Duration = Duration::from_secs(15);
/// How long the user's files may take to come home from a run that was stopped.
const COLLECT_LIMIT: Duration = Duration::from_secs(600);
const START_LIMIT: Duration = Duration::from_secs(600);
const START_POLL: Duration = Duration::from_millis(20);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub fn run(
    job: &Job,
    plan: &Plan,
    host: &Facts,
    lock: HostLock,
    orders: &Orders,
    mut report: Report,
) -> Result<()> {
    report.results.sync_in_background();
    for warning in &plan.warnings {
        report.warn(warning.clone());
    }
    let result = (|| {
        if let Some(guest) = &plan.guest {
            let restore = guest.outfit.restore.as_ref();
            report.begin(restore.map_or(Phase::Boot, |_| Phase::Restore))?;
        }
        Knobs::new(&lock).set(&plan.settings)?;
        let complaint_before = tsc_complaint()?;
        let agent = Agent::start(job, plan, host, orders, &mut report)?;
        let mut session = Session {
            job,
            plan,
            host,
            agent,
            report: &mut report,
            booted: false,
            is_working: false,
        };
        let result = session.drive(complaint_before);
        session
            .collect(result)
            .map_err(|error| blame_unresponsive(error, job, &report))
    })();
    // A host that shuts down signals QEMU too, whose end may be noticed first.
    let result = result.map_err(|error| match orders.take() {
        Some(Order::Terminate) => Terminated.into(),
        _ => error,
    });
    report.restore(&lock);
    // Whoever hears of the end may start the next run at once.
    drop(lock);
    report.finish(result)
}

/// A guest that hangs is the host's fault only if nothing of the user's can have caused that.
fn blame_unresponsive(error: anyhow::Error, job: &Job, report: &Report) -> anyhow::Error {
    let Some(fault) = error.downcast_ref::<Unresponsive>() else {
        return error;
    };
    let mut message = match fault {
        Unresponsive::Silent(_) => format!("the guest hangs: {fault}"),
        _ => fault.to_string(),
    };
    let crash = kernel::crash(&journal::read_log(&report.dir.console()));
    if let Some(crash) = &crash {
        message += &format!(", after {crash}");
    }
    let has_own_guest = job.guest.as_ref().is_some_and(|guest| {
        let has_own_kernel = guest.kernel.image.as_deref() != Some(GUEST_KERNEL);
        has_own_kernel || !guest.kernel.args.is_empty() || guest.outfit.restore.is_some()
    });
    let blame = if crash.is_some() || has_own_guest || job.workload.may_be_silent() {
        Blame::Workload
    } else {
        Blame::Host
    };
    blame
        .because(format!("{message}. The logs are in the .sim file"))
        .into()
}

fn phase_of(workload: &Workload, usual: Phase) -> Phase {
    match (workload, workload.program()) {
        (Workload::Prepare(_), _) => Phase::Prepare,
        (_, Some(program)) if program.terminal => Phase::Terminal,
        (_, Some(_)) => Phase::Program,
        _ => usual,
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

fn unexpected(reply: &Reply) -> Unresponsive {
    Unresponsive::Garbled(format!("it said {reply:?} out of turn"))
}

fn tsc_complaint() -> Result<Option<String>> {
    let log = host::run("dmesg", &[])?;
    Ok(log
        .lines()
        .rfind(|line| line.contains(BAD_TSC_RATE))
        .map(String::from))
}

struct Session<'a> {
    job: &'a Job,
    plan: &'a Plan,
    host: &'a Facts,
    agent: Agent<'a>,
    report: &'a mut Report,
    booted: bool,
    /// A workload has been started, and has not been seen to end.
    is_working: bool,
}

impl Session<'_> {
    fn drive(&mut self, complaint_before: Option<String>) -> Result<()> {
        if let Some(plan) = (self.plan.guest.as_ref()).filter(|plan| plan.kernel.timed_boot) {
            self.hide_boot(plan)?;
        }
        let outfit = self.plan.guest.as_ref().map(|plan| plan.outfit.clone());
        let outfit = outfit.unwrap_or_default();
        if outfit.restore.is_none() {
            let (greeting, _) = self.agent.receive(self.plan.boot_limit, self.report)?;
            ensure!(greeting == Reply::Ready, unexpected(&greeting));
        }
        self.booted = true;
        if let Some(plan) = &self.plan.guest {
            self.inspect(plan, complaint_before)?;
            self.report.begin(Phase::Calibrate)?;
            self.calibrate(plan)?;
        } else {
            // The runner is still starting its watcher, which would take turns with the workload.
            self.agent.idle(self.report)?;
        }
        if let Some(jobs) = self.plan.build_jobs {
            self.report.begin(Phase::HostBuild)?;
            self.start_host_build(jobs)?;
        }
        if let Some(warmup) = &self.job.warmup {
            self.report.begin(phase_of(warmup, Phase::Warmup))?;
            let result = self.work(warmup, &[], &mut None);
            if result.is_err() {
                return self.fetch_users_files(result);
            }
        }
        if let Some(port) = outfit.gdb_port {
            self.guest()?.qmp.stop()?;
            self.report.begin(Phase::Debugger(port))?;
            self.describe()?;
        }
        self.report
            .begin(phase_of(&self.job.workload, Phase::Workload))?;
        let result = self.measure();
        self.fetch_users_files(result)?;
        if let Some((name, plan)) = outfit.save.zip(self.plan.guest.as_ref()) {
            self.report.begin(Phase::Save)?;
            let host = self.host;
            self.report.summary.snapshot_bytes = Some(self.guest()?.save(&name, plan, host)?);
        }
        Ok(())
    }

    /// Starts hiding while the guest is in its firmware. Exits are not calibrated yet.
    fn hide_boot(&mut self, plan: &GuestPlan) -> Result<()> {
        let Some(drift) = plan.drift else {
            return Ok(());
        };
        let start = Instant::now();
        while !self.guest()?.qemu.has_entered_guest() {
            ensure!(
                start.elapsed() < START_LIMIT,
                "QEMU does not start the guest; its messages are in the .sim file"
            );
            thread::sleep(START_POLL);
        }
        self.pin_vcpus(plan)?;
        let clock = self.take_clock(plan)?;
        clock.hide(0, drift)?;
        self.guest()?.clock = Some(clock);
        Ok(())
    }

    /// Gives each vCPU a processor of its own, if there are enough.
    fn pin_vcpus(&mut self, plan: &GuestPlan) -> Result<()> {
        if let Some(chosen) = host::processors::ranked()?.get(..plan.cores as usize) {
            self.guest()?.qemu.pin_vcpus(chosen)?;
            self.report.summary.machine.pinned_to = chosen.into();
        }
        Ok(())
    }

    fn take_clock(&mut self, plan: &GuestPlan) -> Result<GuestClock> {
        let guest = self.guest()?;
        match guest.clock.take() {
            Some(clock) => Ok(clock),
            None => GuestClock::attach(guest.qemu.vm()?, plan.cores),
        }
    }

    /// Takes note of a guest that has just booted.
    fn inspect(&mut self, plan: &GuestPlan, complaint_before: Option<String>) -> Result<()> {
        ensure!(
            tsc_complaint()?.is_none_or(|complaint| Some(complaint) == complaint_before),
            "KVM reports \"{BAD_TSC_RATE}\", so the guest's timers would be late; reboot the host, \
             with tsc_early_khz= on its kernel's command line if this recurs"
        );
        let state = self.describe()?;
        let machine = &mut self.report.summary.machine;
        machine.guest_kernel.clone_from(&state.kernel);
        machine.usable_bytes = Counters(state.meminfo.clone()).get("MemTotal");
        machine.huge_pages.clone_from(&state.huge_pages);
        self.report.summary.fidelity.clock_source_before = Some(state.clock_source.clone());
        self.note_state(state, false);
        if plan.outfit.restore.is_none() {
            let command_line = qemu::args::kernel_command_line(plan, self.host);
            health::check_boot(
                &self.report.guest,
                &command_line,
                &plan.kernel.args.join(" "),
            )?;
        }
        if let Some(warning) = report::missing_memory(&self.report.summary) {
            self.report.warn(warning);
        }
        Ok(())
    }

    fn note_state(&mut self, state: GuestState, at_end: bool) {
        let appended = self
            .plan
            .guest
            .as_ref()
            .map(|plan| plan.kernel.args.join(" "));
        for warning in health::unused_parameters(&state, &appended.unwrap_or_default(), at_end) {
            self.report.warn(warning);
        }
        self.report.guest = state;
        self.report.note_kernel_warnings("");
    }

    fn calibrate(&mut self, plan: &GuestPlan) -> Result<()> {
        self.pin_vcpus(plan)?;
        if let Some(drift) = plan.drift {
            let clock = self.take_clock(plan)?;
            clock.hide(0, drift)?;
            let exit_cycles = fidelity::exit_cycles(self.time_exits()?, self.host.clock);
            clock.hide(exit_cycles, drift)?;
            self.guest()?.clock = Some(clock);

            let fidelity = &mut self.report.summary.fidelity;
            fidelity.hiding = true;
            fidelity.exit_cycles = exit_cycles;
            fidelity.drift_limit_cycles = drift.limit_cycles;
        }
        self.report.summary.fidelity.residue_cycles = fidelity::residue_cycles(self.time_exits()?);
        match self.ask(&Request::SleepOneSecond)? {
            Reply::Slept { cycles } => {
                self.report.summary.fidelity.sleep_seconds = Some(self.seconds(cycles));
                Ok(())
            }
            other => bail!(unexpected(&other)),
        }
    }

    /// Returns once the compiler is at work.
    fn start_host_build(&mut self, jobs: u64) -> Result<()> {
        let start = Instant::now();
        self.agent.host_build = Some(KernelBuild::start(jobs, &self.report.dir.build_log())?);
        while (self.agent.host_build.as_ref()).is_some_and(|build| build.objects_begun() == 0) {
            ensure!(
                start.elapsed() < self.plan.silence_limit,
                "the host's kernel build does not begin; see the .kbuild file"
            );
            self.agent.idle(self.report)?;
        }
        Ok(())
    }

    /// Runs the workload, and records its times however it ends.
    fn measure(&mut self) -> Result<()> {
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
        result
    }

    /// Brings home what the user asked to collect, and their services' logs. It comes after their
    /// command's `result`, in a process of its own, so that it happens however the command ended.
    fn fetch_users_files(&mut self, result: Result<()>) -> Result<()> {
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

    /// `guest_cycles` is set if the agent saw the workload end, well or badly.
    fn work(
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
                _ => self.job.settings.clone(),
            },
        };
        self.agent.send(&Request::Run(run.into()))?;
        self.is_working = true;
        let mut last_told: Option<Instant> = None;
        let mut last_heard = Instant::now();
        loop {
            let frame = match workload.may_be_silent() {
                true => (self.agent).receive_unless_hung(self.plan.hang_limit, self.report)?,
                false => self.agent.receive(self.plan.silence_limit, self.report)?,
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

    fn keep(&mut self, output: Output, payload: Vec<u8>) -> Result<()> {
        match output {
            Output::Append { extension } => self.report.results.append(&extension, &payload)?,
            Output::Header { extension } => self.report.results.set_header(&extension, payload)?,
            Output::Fact { name, value } => self.report.summary.add_fact(name, value),
            Output::Warning(warning) => self.report.warn(warning),
            Output::Progress { .. } => {}
        }
        Ok(())
    }

    /// Takes the last readings, and ends all that the run started.
    fn collect(mut self, mut result: Result<()>) -> Result<()> {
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
        let hidden = Vec::from_iter(vcpus.iter().map(|vcpu| vcpu.hidden_cycles.to_string()));
        self.report.host_stats += &format!("{}{}\n", guest.monitor.describe(), hidden.join(" "));
        result
    }

    fn describe_after_failure(&mut self) -> Option<GuestState> {
        self.booted.then_some(())?;
        // Even a workload that cannot be killed leaves the agent able to answer.
        self.end_workload();
        self.agent.send(&Request::Describe).ok()?;
        self.await_evidence(|reply| match reply {
            Reply::State(state) => Some(state),
            _ => None,
        })
    }

    /// Kills the workload if it is still going, and says whether it has ended.
    fn end_workload(&mut self) -> bool {
        if self.is_working && self.agent.send(&Request::Kill).is_ok() {
            let is_end = |reply| matches!(reply, Reply::Finished { .. }).then_some(());
            self.is_working = self.await_evidence(is_end).is_none();
        }
        !self.is_working
    }

    /// Waits briefly for a reply that `pick` wants, and keeps the results that come before it.
    fn await_evidence<T>(&mut self, pick: impl Fn(Reply) -> Option<T>) -> Option<T> {
        let deadline = Instant::now() + EVIDENCE_LIMIT;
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

    fn describe(&mut self) -> Result<GuestState> {
        match self.ask(&Request::Describe)? {
            Reply::State(state) => Ok(state),
            other => bail!(unexpected(&other)),
        }
    }

    fn time_exits(&mut self) -> Result<ExitTimes> {
        match self.ask(&Request::TimeExits)? {
            Reply::ExitTimes(times) => Ok(times),
            other => bail!(unexpected(&other)),
        }
    }

    fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.agent.send(request)?;
        loop {
            match self.agent.receive(self.plan.boot_limit, self.report)?.0 {
                // A ping may have crossed the end of a workload.
                Reply::Pong => {}
                reply => return Ok(reply),
            }
        }
    }

    fn guest(&mut self) -> Result<&mut Guest> {
        self.agent.guest().context("the run has no guest")
    }

    fn clock_stats(&mut self) -> Result<Vec<clock::Stats>> {
        let clock = self.agent.guest().and_then(|guest| guest.clock.as_ref());
        clock.map_or(Ok(Vec::new()), GuestClock::stats)
    }

    fn seconds(&self, cycles: u64) -> f64 {
        fidelity::seconds(cycles, self.host.tsc_khz)
    }
}
