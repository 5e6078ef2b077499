//! One run from start to end: tune, boot, calibrate, work, collect, restore.

mod collect;
mod prepare;
mod sampling;
mod work;

use std::os::unix::net::UnixListener;

use anyhow::{Context, Result, bail};
use formats::event::Phase;
use formats::job::Job;
use formats::kernel;
use formats::message::{GuestState, Reply, Request};
use formats::paths::GUEST_KERNEL;
use formats::program::Input;
use formats::summary::{Blame, Kept};
use formats::workload::Workload;

use crate::agent::{Agent, Unresponsive};
use crate::clock::{self, GuestClock};
use crate::guest::Guest;
use crate::host::knobs::Knobs;
use crate::host::lock::HostLock;
use crate::host::probe::Facts;
use crate::host::processors;
use crate::keep::KeptGuest;
use crate::plan::Plan;
use crate::report::{Report, Stopped};
use crate::signals::{Order, Orders, Terminated};
use crate::{fidelity, journal};

pub fn run(
    job: &Job,
    plan: &Plan,
    host: &Facts,
    lock: HostLock,
    orders: &Orders,
    visitors: UnixListener,
    mut report: Report,
) -> Result<()> {
    report.results.sync_in_background();
    for warning in &plan.warnings {
        report.warn(warning.clone());
    }
    let mut kept = None;
    let result = (|| {
        if let Some(guest) = &plan.guest {
            let restore = guest.vm.restore.as_ref();
            report.begin(restore.map_or(Phase::Boot, |_| Phase::Restore))?;
        }
        Knobs::new(&lock).set(&plan.settings)?;
        let is_hidden = (plan.guest.as_ref()).is_some_and(|guest| guest.drift.is_some());
        let _awake = is_hidden.then(processors::forbid_deep_sleep).transpose()?;
        let complaint_before = prepare::tsc_complaint()?;
        let agent = Agent::start(job, plan, host, orders, visitors, &mut report)?;
        let mut session = Session {
            job,
            plan,
            host,
            agent,
            report: &mut report,
            booted: false,
            is_working: false,
            is_responsive: false,
        };
        let result = session.drive(complaint_before);
        let result = session.collect(result);
        let result = result.map_err(|error| blame_unresponsive(error, job, session.report));
        kept = session.end_or_keep(&result)?;
        result
    })();
    if let Some((mut guest, agent)) = kept {
        let served = report
            .finish(result)
            .and_then(|()| guest.serve(agent, orders, plan.hang_limit));
        let restored = Knobs::new(&lock).restore();
        drop(lock);
        return served.and(restored);
    }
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
        has_own_kernel || !guest.kernel.args.is_empty() || guest.vm.restore.is_some()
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
        (_, Some(program)) => match program.input {
            Input::None => Phase::Program,
            Input::Pipe => Phase::PipedProgram,
            Input::Terminal => Phase::Terminal,
        },
        _ => usual,
    }
}

fn unexpected(reply: &Reply) -> Unresponsive {
    Unresponsive::Garbled(format!("it said {reply:?} out of turn"))
}

struct Session<'a, 'r> {
    job: &'a Job,
    plan: &'a Plan,
    host: &'a Facts,
    agent: Agent<'a>,
    report: &'r mut Report,
    booted: bool,
    /// A workload has been started, and has not been seen to end.
    is_working: bool,
    /// The guest described itself at the end.
    is_responsive: bool,
}

impl<'a> Session<'a, '_> {
    fn drive(&mut self, complaint_before: Option<String>) -> Result<()> {
        let vm = self.plan.guest.as_ref().map(|plan| plan.vm.clone());
        let vm = vm.unwrap_or_default();
        if vm.restore.is_none() {
            self.await_boot()?;
        }
        self.booted = true;
        if let Some(plan) = &self.plan.guest {
            self.guest()?.stop_sampling()?;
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
        if let Some(port) = vm.gdb_port {
            self.guest()?.qmp.stop()?;
            self.report.begin(Phase::Debugger(port))?;
            self.describe()?;
        }
        let sampled = self.start_sampling()?;
        self.report
            .begin(phase_of(&self.job.workload, Phase::Workload))?;
        self.agent.visitors.admit();
        let mut result = self.measure();
        if let Some(sampled) = sampled {
            let stopped = self.guest()?.stop_sampling();
            let saved = stopped.and_then(|()| self.save_samples(sampled, result.is_err()));
            result = result.and(saved);
        }
        self.fetch_users_files(result)?;
        if let Some(guest) = self.agent.guest().filter(|_| vm.evict_at_end) {
            guest.evict(self.report)?;
        }
        if let Some((name, plan)) = vm.save.zip(self.plan.guest.as_ref()) {
            self.report.begin(Phase::Save)?;
            // Their commands would run again beside each workload that starts from the snapshot.
            self.agent.visitors.dismiss();
            self.describe()?;
            let host = self.host;
            self.report.summary.snapshot_bytes = Some(self.guest()?.save(&name, plan, host)?);
        }
        Ok(())
    }

    /// Ends the guest, unless it is to be kept. One whose run was stopped, or whose host failed, is not.
    fn end_or_keep(mut self, result: &Result<()>) -> Result<Option<(KeptGuest, Agent<'a>)>> {
        let is_lost = result.as_ref().is_err_and(|error| {
            error.is::<Stopped>() || crate::failure(error).blame != Blame::Workload
        });
        let time = self.plan.guest.as_ref().and_then(|plan| plan.vm.keep);
        let Some(time) = time.filter(|_| !is_lost) else {
            return Ok(None);
        };
        let state = if self.guest()?.check_room().is_err() {
            return Ok(None);
        } else if self.is_responsive {
            self.agent.visitors.admit();
            Kept::Running
        } else if self.guest()?.qmp.stop().is_ok() {
            self.agent.visitors.dismiss();
            Kept::Paused
        } else {
            return Ok(None);
        };
        let guest = KeptGuest::announce(&self.report.dir, state, time)?;
        self.report.summary.kept = Some(state);
        Ok(Some((guest, self.agent)))
    }

    fn describe(&mut self) -> Result<GuestState> {
        match self.ask(&Request::Describe)? {
            Reply::State(state) => Ok(state),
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
