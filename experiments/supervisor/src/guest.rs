//! A running guest: its QEMU, its memory and its clock.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;

use anyhow::{Result, anyhow};
use formats::summary::Blame;

use crate::clock::GuestClock;
use crate::host::probe::Facts;
use crate::journal;
use crate::monitor::Monitor;
use crate::plan::{Backing, GuestPlan};
use crate::qemu::{Qemu, args};
use crate::report::Report;
use crate::store::Store;

/// The fields are dropped in order: the clock holds the VM open, and QEMU the store.
pub struct Guest {
    pub clock: Option<GuestClock>,
    pub qemu: Qemu,
    pub monitor: Monitor,
}

impl Guest {
    /// Its agent will speak on `port`.
    pub fn start(
        plan: &GuestPlan,
        host: &Facts,
        port: OwnedFd,
        report: &mut Report,
    ) -> Result<Self> {
        let store = match plan.backing {
            Backing::Store(config) => Some(Store::create(config)?),
            Backing::Stock | Backing::Roomy => None,
        };
        let mut inherited = store
            .as_ref()
            .map_or(Ok(Vec::new()), |store| store.windows(&plan.backends))?;
        let files = args::Files {
            console: &report.dir.console(),
            agent: port.as_raw_fd(),
            windows: &Vec::from_iter(inherited.iter().map(OwnedFd::as_raw_fd)),
        };
        let command = args::command(plan, host, &files);
        report.summary.machine.qemu_command.clone_from(&command);
        inherited.push(port);

        let monitor = Monitor::new(store)?;
        let qemu = Qemu::start(&command, inherited, &report.dir.qemu_log())?;
        Ok(Guest {
            clock: None,
            qemu,
            monitor,
        })
    }

    /// Records what its memory costs. It fails if the store has run out of room.
    pub fn sample(&mut self, report: &mut Report) -> Result<()> {
        self.monitor.sample(self.qemu.pid(), report)
    }

    /// Why QEMU has gone.
    pub fn post_mortem(&mut self, report: &mut Report) -> anyhow::Error {
        if let Err(out_of_room) = self.sample(report) {
            return out_of_room;
        }
        let console = journal::read_log(&report.dir.console());
        if let Some(panic) = console.lines().find(|line| line.contains("Kernel panic")) {
            let message =
                format!("the guest crashed, and its console is in the .sim file: {panic}");
            return Blame::Workload.because(message).into();
        }
        let log = self.qemu.log();
        match (
            self.qemu.end(),
            log.lines().rfind(|line| !line.contains("warning:")),
        ) {
            (Err(error), _) => error,
            (Ok(_), Some(last_words)) => anyhow!("QEMU ended: {last_words}"),
            (Ok(status), None) if status.signal() == Some(libc::SIGKILL) => {
                anyhow!("QEMU was killed; the host's log in the .sim file shows if memory ran out")
            }
            (Ok(status), None) => anyhow!("QEMU ended with {status}; see the .sim file"),
        }
    }
}
