//! Everything that is said about a run: its events, its summary and its account of the machines.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use bytesize::ByteSize;
use formats::event::{Event, Phase};
use formats::message::GuestState;
use formats::size::MIB;
use formats::summary::{self, Outcome, Summary};

use crate::host::knobs::Knobs;
use crate::host::lock::HostLock;
use crate::host::probe::Facts;
use crate::journal::{self, Events, Record, RunDir};
use crate::plan::Plan;
use crate::results::Results;
use crate::{failure, fidelity, health, host};

/// A run that was stopped from outside.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("the run was cancelled")]
    Cancelled,
    #[error("the run reached its time limit; allow it more with --timeout")]
    TimedOut,
}

pub fn first_summary(plan: &Plan, host: &Facts) -> Summary {
    let mut summary = Summary {
        format: summary::FORMAT,
        host_bytes: host.total_bytes,
        tsc_khz: host.tsc_khz,
        clock: host.clock,
        ..Summary::default()
    };
    let machine = &mut summary.machine;
    machine.host_kernel.clone_from(&host.kernel);
    (machine.cores, machine.phys_bits) = (host.processors, host.phys_bits);
    if let Some(guest) = &plan.guest {
        summary.guest_bytes = guest.ram;
        (machine.cores, machine.phys_bits) = (guest.cores, guest.phys_bits);
        machine.shadow_paging = guest.shadow_table_bytes.is_some();
        machine.backend_bytes.clone_from(&guest.backends);
    }
    summary
}

pub struct Report {
    pub dir: RunDir,
    pub events: Events,
    pub results: Results,
    pub summary: Summary,
    /// The guest as it last described itself.
    pub guest: GuestState,
    /// The host's memory and the counters, from just before the guest ended.
    pub host_stats: String,
    phase: Option<(Phase, Instant)>,
}

impl Report {
    pub fn new(record: &Record, dir: RunDir, events: Events) -> Result<Report> {
        let results = Results::new(record.destination.clone(), &record.job.stem)?;
        results.write("params", format!("{}\n", record.job.params).as_bytes())?;
        Ok(Report {
            dir,
            events,
            results,
            summary: record.summary.clone(),
            guest: GuestState::default(),
            host_stats: String::new(),
            phase: None,
        })
    }

    pub fn begin(&mut self, phase: Phase) -> Result<()> {
        self.end_phase()?;
        self.phase = Some((phase, Instant::now()));
        self.events.add(&Event::Phase(phase))
    }

    fn end_phase(&mut self) -> Result<()> {
        let Some((phase, start)) = self.phase.take() else {
            return Ok(());
        };
        let line = format!("{}: {:?}\n", phase.label(), start.elapsed());
        self.results.append("time", line.as_bytes())
    }

    /// Tells the user now, and the summary's reader later. It is said only once.
    pub fn warn(&mut self, warning: String) {
        if !self.summary.warnings.contains(&warning) {
            // The summary has it even if the events cannot be written.
            let _ = self.events.add(&Event::Warning(warning.clone()));
            self.summary.warnings.push(warning);
        }
    }

    /// Takes note of the faults in the guest's log, and in `console`, that are new.
    pub fn note_kernel_warnings(&mut self, console: &str) {
        for line in health::kernel_warnings(&[&self.guest.dmesg, console], self.guest.taint) {
            if !self.summary.kernel_warnings.contains(&line) {
                self.warn(format!("the guest's kernel reported: {line}"));
                self.summary.kernel_warnings.push(line);
            }
        }
    }

    pub fn restore(&mut self, lock: &HostLock) {
        if let Err(error) = Knobs::new(lock).restore() {
            self.warn(format!("the host is not as it was found: {error:#}"));
        }
    }

    /// Saves all that can be saved, whatever has gone wrong, and announces the end.
    pub fn finish(mut self, result: Result<()>) -> Result<()> {
        self.dir.discard_uploads();
        let console = journal::read_log(&self.dir.console());
        self.note_kernel_warnings(&console);
        fidelity::judge(&mut self.summary.fidelity, [&self.guest.dmesg, &console]);
        for mark in self.summary.fidelity.marks.clone() {
            self.warn(format!("do not trust this run's timings: {mark}"));
        }

        let result = (result.and(self.end_phase()))
            .and(self.results.append("time", b"\n"))
            .and(self.results.close())
            .and(self.results.write("sim", self.sim(&console).as_bytes()));
        self.conclude(&result);
        let saved = self.results.write_summary(&mut self.summary);
        self.conclude(&result.and(saved));
        self.events.add(&Event::End(Box::new(self.summary)))
    }

    fn conclude(&mut self, result: &Result<()>) {
        self.summary.failure = result.as_ref().err().map(failure);
        self.summary.outcome = match result.as_ref().map_err(anyhow::Error::downcast_ref) {
            Ok(()) => Outcome::Completed,
            Err(Some(Stopped::Cancelled)) => Outcome::Cancelled,
            Err(Some(Stopped::TimedOut)) => Outcome::TimedOut,
            Err(None) => Outcome::Failed,
        };
    }

    /// The text of `.sim`: the original's five sections, then two logs.
    fn sim(&self, console: &str) -> String {
        let output =
            |program| host::run(program, &[]).unwrap_or_else(|error| format!("{error:#}\n"));
        let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let sections = [
            ("Host Config", &*(cpuinfo + &output("lsblk"))),
            ("Simulation Stats (Host)", &self.host_stats),
            ("Simulation Stats (Guest)", &self.guest.meminfo),
            ("dmesg (Host)", &output("dmesg")),
            ("dmesg (Guest)", &self.guest.dmesg),
            ("Console (Guest)", console),
            ("QEMU", &journal::read_log(&self.dir.qemu_log())),
        ];
        let section = |(title, body)| format!("{title}\n=====\n{body}\n");
        sections.map(section).concat()
    }
}

/// Firmware or a kernel that cannot address all of a guest drops the rest without failing.
pub fn missing_memory(summary: &Summary) -> Option<String> {
    let (given, usable) = (summary.guest_bytes, summary.machine.usable_bytes);
    let kernels_own = given / 32 + 128 * MIB;
    (usable + kernels_own < given).then(|| {
        let (given, usable) = (ByteSize(given), ByteSize(usable));
        format!("the guest uses {usable} of its {given}; its memory map is in the .sim file")
    })
}

#[cfg(test)]
mod tests {
    use formats::size::{GIB, TIB};

    use super::*;
    use crate::plan::tests::job;

    #[test]
    fn only_memory_beyond_the_kernels_own_is_missed() {
        let host = Facts::example(2);
        let mut summary = first_summary(&Plan::new(&job("1T"), &host).unwrap(), &host);
        for (usable_bytes, is_missed) in [(TIB - 17 * GIB, false), (990 * GIB, true)] {
            summary.machine.usable_bytes = usable_bytes;
            assert_eq!(missing_memory(&summary).is_some(), is_missed);
        }
    }
}
