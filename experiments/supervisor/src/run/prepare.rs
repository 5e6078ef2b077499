//! Getting a guest that has booted ready for its workload: checks and calibration.

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use formats::kernel;
use formats::message::{ExitTimes, GuestState, Reply, Request};
use formats::workload::Workload;

use super::{Session, unexpected};
use crate::clock::ExitCycles;
use crate::host::build::KernelBuild;
use crate::host::procfs::Stats;
use crate::plan::GuestPlan;
use crate::qemu::departures;
use crate::{fidelity, health, host, report};

/// KVM says this when it has misjudged the TSC's rate, and then fires every timer late.
const BAD_TSC_RATE: &str = "user requested TSC rate below hardware speed";
const KERNELS_OWN: [&str; 4] = ["Slab", "VmallocUsed", "PageTables", "Percpu"];

impl Session<'_, '_> {
    /// For a guest that has just been started.
    pub(super) fn await_boot(&mut self) -> Result<()> {
        let start = Instant::now();
        let (greeting, _) = self.agent.receive(self.plan.boot_limit, self.report)?;
        ensure!(greeting == Reply::Ready, unexpected(&greeting));
        let wall_seconds = start.elapsed().as_secs_f64();
        let clocks = self.clock_stats()?;
        if let Some(hidden) = clocks.iter().map(|it| it.hidden_cycles).max() {
            self.report.summary.fidelity.boot_guest_seconds = wall_seconds - self.seconds(hidden);
        }
        Ok(())
    }

    /// Takes note of a guest that has just booted.
    pub(super) fn inspect(
        &mut self,
        plan: &GuestPlan,
        complaint_before: Option<String>,
    ) -> Result<()> {
        ensure!(
            tsc_complaint()?.is_none_or(|complaint| Some(complaint) == complaint_before),
            "KVM reports \"{BAD_TSC_RATE}\", so the guest's timers would be late; reboot the host, \
             with tsc_early_khz= on its kernel's command line if this recurs"
        );
        let uncertain = self
            .clock_stats()?
            .iter()
            .map(|it| it.uncertain_cycles)
            .sum();
        self.report.summary.fidelity.boot_uncertain_seconds = self.seconds(uncertain);
        let state = self.describe()?;
        let appended = plan.kernel.args.join(" ");
        let departures = departures::list(&state.command_line, &appended, &self.guest()?.hardware);
        let machine = &mut self.report.summary.machine;
        machine.departures = departures;
        machine.guest_kernel.clone_from(&state.kernel);
        let meminfo = Stats::new("meminfo", state.meminfo.clone());
        machine.usable_bytes = meminfo.or_zero("MemTotal");
        machine.kernel_bytes =
            (KERNELS_OWN.map(|name| (name.into(), meminfo.or_zero(name)))).into();
        machine.huge_pages.clone_from(&state.huge_pages);
        self.report.summary.fidelity.clock_source_before = Some(state.clock_source.clone());
        self.note_state(state, false);
        if plan.vm.restore.is_none() {
            let command_line = departures::kernel_command_line(plan, self.host);
            health::check_boot(&self.report.guest, &command_line, &appended)?;
            self.report.summary.boot_seconds = kernel::boot_seconds(&self.report.guest.dmesg);
        }
        if matches!(self.job.workload, Workload::MemInit(_)) {
            fidelity::mark_if_boot_is_uncertain(&mut self.report.summary);
        }
        if let Some(warning) = report::missing_memory(&self.report.summary) {
            self.report.warn(warning);
        }
        Ok(())
    }

    pub(super) fn note_state(&mut self, state: GuestState, at_end: bool) {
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

    pub(super) fn calibrate(&mut self, plan: &GuestPlan) -> Result<()> {
        let hiding = self.job.guest.as_ref().and_then(|guest| guest.hiding);
        if hiding.is_some_and(|hiding| hiding.boot_only) {
            self.guest()?.clock = None;
            self.report.summary.fidelity.hiding = false;
        }
        if let Some((drift, clock)) = plan.drift.zip(self.guest()?.clock.take()) {
            clock.hide(ExitCycles::default(), plan.boot_drift.unwrap_or(drift))?;
            let instruction = fidelity::exit_cycles(self.time_exits()?, self.host.clock);
            let exits = ExitCycles {
                instruction,
                ..self.guest()?.boot_exits
            };
            let fidelity = &mut self.report.summary.fidelity;
            fidelity.exit_cycles = instruction;
            fidelity.drift_limit_cycles = drift.limit_cycles;
            fidelity.quantum_cycles = drift.quantum_cycles;
            clock.hide(exits, drift)?;
            self.guest()?.clock = Some(clock);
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

    fn time_exits(&mut self) -> Result<ExitTimes> {
        match self.ask(&Request::TimeExits)? {
            Reply::ExitTimes(times) => Ok(times),
            other => bail!(unexpected(&other)),
        }
    }

    /// Returns once the compiler is at work.
    pub(super) fn start_host_build(&mut self, jobs: u64) -> Result<()> {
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
}

pub(super) fn tsc_complaint() -> Result<Option<String>> {
    let log = host::run("dmesg", &[])?;
    Ok(log
        .lines()
        .rfind(|line| line.contains(BAD_TSC_RATE))
        .map(String::from))
}
