//! A running guest: its QEMU, its memory and its clock.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use formats::kernel;
use formats::message::LAST_WORDS;
use formats::paths::{GUEST_DISK, GUEST_INITRAMFS, GUEST_KERNEL};
use formats::size::MIB;
use formats::summary::Blame;

use crate::clock::GuestClock;
use crate::host::probe::Facts;
use crate::monitor::Monitor;
use crate::plan::{Backing, GuestPlan};
use crate::qemu::hardware::Hardware;
use crate::qemu::jail::Jail;
use crate::qemu::qmp::Qmp;
use crate::qemu::{self, Qemu, SCRATCH_DIR, args};
use crate::report::Report;
use crate::snapshot::{self, Header, Saved};
use crate::store::Store;
use crate::{journal, relay};

/// What a guest must leave of the host's disk, so that its results can still be written.
const DISK_RESERVE: u64 = 256 * MIB;

/// What Linux prints when it is asked to reboot.
const REBOOT_NOTICES: [&str; 2] = ["reboot: Restarting system", "sysrq: Resetting"];

/// The fields are dropped in order: the clock holds the VM open, and QEMU the store.
pub struct Guest {
    pub clock: Option<GuestClock>,
    pub qemu: Qemu,
    pub qmp: Qmp,
    pub monitor: Monitor,
    hardware: Hardware,
    disk: String,
}

impl Guest {
    /// Boots or restores it, and returns it with the link to its agent.
    pub fn start(
        plan: &GuestPlan,
        host: &Facts,
        report: &mut Report,
    ) -> Result<(Self, UnixStream)> {
        let store = match plan.backing {
            Backing::Store(config) => Some(Store::create(config)?),
            Backing::Stock | Backing::Roomy => None,
        };
        let monitor = Monitor::new(store)?;
        let vm = &plan.vm;
        let (saved, disk, hardware) = match &vm.restore {
            Some(name) => {
                let (saved, disk) = snapshot::load(name, plan, host, store_of(&monitor)?)?;
                let hardware = saved.header.hardware.clone();
                (Some(saved), disk, hardware)
            }
            None => {
                let disk = vm.disk.as_deref().unwrap_or(GUEST_DISK);
                (None, disk.into(), Hardware::new(plan, host))
            }
        };

        let windows = monitor
            .store()
            .map(|store| store.windows(&hardware.backends));
        let windows = windows.transpose()?.into_iter().flatten();
        let overlay = saved.as_ref().map(|saved| saved.overlay.try_clone());
        let inputs = inputs_disk(plan, saved.as_ref())?;
        let debugger = vm.gdb_port.map(|_| relay::listen("debugger"));
        let (agent, agents_end) = UnixStream::pair()?;
        let (qmp, qemus_end) = UnixStream::pair()?;
        let qmp = Qmp::new(qmp)?;
        let mut jail = Jail::default();
        let files = args::Files {
            kernel: jail.give_copy(plan.kernel.image.as_deref().unwrap_or(GUEST_KERNEL))?,
            initramfs: jail.lend(File::open(GUEST_INITRAMFS)?),
            disk: jail.lend(File::open(&disk).context(disk.clone())?),
            overlay: overlay.map(|overlay| jail.give(overlay?)).transpose()?,
            inputs: inputs.map(|inputs| jail.give(inputs)).transpose()?,
            windows: windows
                .map(|window| jail.give(window))
                .collect::<Result<_>>()?,
            console: jail.give(File::create(report.dir.console())?)?,
            agent: jail.lend(agents_end),
            qmp: jail.lend(qemus_end),
            terminal: jail.lend(relay::listen("terminal")?),
            debugger: debugger.transpose()?.map(|socket| jail.lend(socket)),
        };
        let command = args::command(plan, &hardware, host, &files);
        report.summary.machine.qemu_command.clone_from(&command);

        let mut guest = Guest {
            clock: None,
            qemu: Qemu::start(&command, jail, &report.dir.qemu_log())?,
            qmp,
            monitor,
            hardware,
            disk,
        };
        if let Some(saved) = saved {
            guest.restore(&saved, &agent)?;
        }
        Ok((guest, agent))
    }

    fn restore(&mut self, saved: &Saved, agent: &UnixStream) -> Result<()> {
        self.qmp
            .load_devices(&saved.devices)
            .and_then(|()| self.qmp.resume())
            .with_context(|| format!("cannot restore the guest: {}", self.qemu.log()))?;
        snapshot::update_agent(&saved.header, agent).map_err(|error| {
            let message = format!("the restored guest does not take our agent: {error:#}");
            Blame::Workload.because(message).into()
        })
    }

    /// Returns the snapshot's size. The guest goes on afterwards.
    pub fn save(&mut self, name: &str, plan: &GuestPlan, host: &Facts) -> Result<u64> {
        self.qmp.stop()?;
        let devices = self.qmp.save_devices()?;
        let saved = Saved {
            header: Header::new(plan, host, &self.hardware, &self.disk, &devices)?,
            devices,
            overlay: self.qemu.overlay()?,
        };
        let bytes = snapshot::save(name, &saved, store_of(&self.monitor)?);
        self.qmp.resume().and(bytes)
    }

    /// Records what its memory costs. It fails if the host has run out of room for the guest.
    pub fn sample(&mut self, report: &mut Report) -> Result<()> {
        self.monitor.sample(self.qemu.pid(), report)?;
        let disk = rustix::fs::statvfs(SCRATCH_DIR)?;
        if disk.f_bavail * disk.f_frsize < DISK_RESERVE
            && let Ok(overlay) = self.qemu.overlay()
            && let written @ DISK_RESERVE.. = overlay.metadata()?.len()
        {
            let message = format!(
                "the guest has written {} to its disk, which fills the host's {SCRATCH_DIR}; \
                 write less, or make room there",
                ByteSize(written)
            );
            return Err(Blame::Workload.because(message).into());
        }
        Ok(())
    }

    /// Why QEMU has gone.
    pub fn post_mortem(&mut self, report: &mut Report) -> anyhow::Error {
        if let Err(out_of_room) = self.sample(report) {
            return out_of_room;
        }
        let reason = self.qmp.shutdown_reason();
        let console = journal::read_log(&report.dir.console());
        if let Some(deed) = guests_own_end(reason.as_deref(), &console) {
            let message = format!("{deed}. Its console is in the .sim file");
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

/// How the guest ended itself, if it did. `reason` is QEMU's.
fn guests_own_end(reason: Option<&str>, console: &str) -> Option<String> {
    if kernel::has_panicked(console) {
        // The kernel panics if its init, the agent, gives up.
        let agents_words = console
            .lines()
            .find_map(|line| line.strip_prefix(LAST_WORDS));
        let cause = agents_words
            .map(String::from)
            .or_else(|| kernel::crash(console))?;
        return Some(format!("the guest crashed: {cause}"));
    }
    match reason? {
        "guest-reset" if REBOOT_NOTICES.iter().any(|words| console.contains(words)) => {
            Some("the guest rebooted, which ends a run".into())
        }
        "guest-reset" => Some("the guest rebooted with no notice, as after a triple fault".into()),
        "guest-shutdown" => Some("the guest powered itself off".into()),
        // Only the owner's debugger can have asked for this.
        "host-qmp-quit" => Some("the debugger ended the guest".into()),
        _ => None,
    }
}

/// The archive of the user's files, as a disk. An old snapshot's new agent travels on it too.
fn inputs_disk(plan: &GuestPlan, saved: Option<&Saved>) -> Result<Option<File>> {
    let carries_agent = saved.is_some_and(|saved| saved.header.agent_hash.is_none());
    let disk = match &plan.vm.inputs {
        Some(archive) => File::options().write(true).open(archive)?,
        None if carries_agent => qemu::scratch_file()?,
        None => return Ok(None),
    };
    disk.set_len(args::INPUTS_BYTES)?;
    if carries_agent {
        snapshot::stage_agent(&disk)?;
    }
    Ok(Some(disk))
}

fn store_of(monitor: &Monitor) -> Result<&Store> {
    monitor.store().context("a snapshot needs the store")
}
