//! A running guest: its QEMU, its memory and its clock.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, Result, anyhow};
use formats::paths::GUEST_DISK;
use formats::summary::Blame;

use crate::clock::GuestClock;
use crate::host::probe::Facts;
use crate::journal;
use crate::monitor::Monitor;
use crate::plan::{Backing, GuestPlan};
use crate::qemu::qmp::Qmp;
use crate::qemu::{Qemu, args};
use crate::report::Report;
use crate::snapshot::{self, Header, Saved};
use crate::store::Store;

/// The fields are dropped in order: the clock holds the VM open, and QEMU the store.
pub struct Guest {
    pub clock: Option<GuestClock>,
    pub qemu: Qemu,
    pub qmp: Qmp,
    pub monitor: Monitor,
    disk: String,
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
        let monitor = Monitor::new(store)?;
        let outfit = &plan.outfit;
        let saved = (outfit.restore.as_ref())
            .map(|name| snapshot::load(name, plan, host, store_of(&monitor)?))
            .transpose()?;
        let disk = saved.as_ref().map(|saved| &saved.header.disk);
        let disk = disk
            .or(outfit.disk.as_ref())
            .map_or(GUEST_DISK, String::as_str);
        if let Some(archive) = &outfit.inputs {
            File::options()
                .write(true)
                .open(archive)?
                .set_len(args::INPUTS_BYTES)?;
        }

        let (qmp, qemus_end) = UnixStream::pair()?;
        let overlay = saved
            .as_ref()
            .map(|saved| saved.overlay.try_clone())
            .transpose()?;
        let files = args::Files {
            console: &report.dir.console(),
            agent: port.as_raw_fd(),
            qmp: qemus_end.as_raw_fd(),
            disk,
            overlay: overlay.as_ref().map(File::as_raw_fd),
            windows: &Vec::from_iter(inherited.iter().map(OwnedFd::as_raw_fd)),
        };
        let command = args::command(plan, host, &files);
        report.summary.machine.qemu_command.clone_from(&command);
        inherited.extend(
            [port, qemus_end.into()]
                .into_iter()
                .chain(overlay.map(File::into)),
        );

        let mut guest = Guest {
            clock: None,
            qemu: Qemu::start(&command, inherited, &report.dir.qemu_log())?,
            qmp: Qmp::new(qmp)?,
            monitor,
            disk: disk.into(),
        };
        if let Some(saved) = saved {
            let loaded = guest.qmp.load_devices(&saved.devices);
            (loaded.and_then(|()| guest.qmp.resume()))
                .with_context(|| format!("cannot restore the guest: {}", guest.qemu.log()))?;
        }
        Ok(guest)
    }

    /// Returns the snapshot's size. The guest goes on afterwards.
    pub fn save(&mut self, name: &str, plan: &GuestPlan, host: &Facts) -> Result<u64> {
        self.qmp.stop()?;
        let saved = Saved {
            header: Header::new(plan, host, &self.disk)?,
            devices: self.qmp.save_devices()?,
            overlay: self.qemu.overlay()?,
        };
        let bytes = snapshot::save(name, &saved, store_of(&self.monitor)?);
        self.qmp.resume().and(bytes)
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

fn store_of(monitor: &Monitor) -> Result<&Store> {
    monitor.store().context("a snapshot needs the store")
}
