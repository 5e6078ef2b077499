//! A running guest: its QEMU, its memory and its clock.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use formats::job::{LAYER_SERIAL, MODULES_SERIAL};
use formats::message::LAST_WORDS;
use formats::node::Dimm;
use formats::paths::{self, GUEST_DISK, GUEST_INITRAMFS, GUEST_KERNEL};
use formats::sampling::Part;
use formats::size::MIB;
use formats::summary::Blame;
use formats::{Size, kernel};
use serde_json::json;

use crate::clock::{ExitCycles, GuestClock};
use crate::host::probe::Facts;
use crate::meter::MemoryMeter;
use crate::plan::{Backing, GuestPlan};
use crate::profile::Recorder;
use crate::qemu::hardware::Hardware;
use crate::qemu::jail::Jail;
use crate::qemu::qmp::Qmp;
use crate::qemu::{self, Qemu, SCRATCH_DIR, args};
use crate::report::Report;
use crate::snapshot::{self, Disks, Header, Saved};
use crate::store::Store;
use crate::{calibration, host, journal, relay};

/// What a guest must leave of the host's disk, so that its results can still be written.
const DISK_RESERVE: u64 = 256 * MIB;
const MOST_READ_BYTES: u64 = 64 * MIB;

/// What Linux prints when it is asked to reboot.
const REBOOT_NOTICES: [&str; 2] = ["reboot: Restarting system", "sysrq: Resetting"];

/// The fields are dropped in order: the clock holds the VM open, and QEMU the store.
pub struct Guest {
    pub clock: Option<GuestClock>,
    pub boot_exits: ExitCycles,
    pub recorder: Option<Recorder>,
    pub qemu: Qemu,
    pub qmp: Qmp,
    pub meter: MemoryMeter,
    pub hardware: Hardware,
    disks: Disks,
    /// A file that QEMU can write, and its name there.
    mailbox: (File, String),
    /// Those that are yet to be plugged in. They have the last of the backends.
    dimms: Vec<Dimm>,
}

impl Guest {
    /// Boots or restores it, and returns it with the link to its agent.
    pub fn start(
        plan: &GuestPlan,
        host: &Facts,
        boot_limit: Duration,
        report: &mut Report,
    ) -> Result<(Self, UnixStream)> {
        let processors = host::processors::choose(&plan.host_nodes_of_cores())?;
        let exits = (plan.drift).map(|_| calibration::exit_cycles(&processors, host.clock));
        let exits = exits.transpose().context("cannot time the host's exits")?;
        let store = match plan.backing {
            Backing::Store(config) => Some(Store::create(config)?),
            Backing::Stock | Backing::Roomy => None,
        };
        let meter = MemoryMeter::new(store)?;
        let vm = &plan.vm;
        let image = plan.kernel.image.as_deref().unwrap_or(GUEST_KERNEL);
        let (saved, disks, hardware) = match &vm.restore {
            Some(name) => {
                let (saved, disks) = snapshot::load(name, plan, host, store_of(&meter)?)?;
                let hardware = saved.header.hardware.clone();
                (Some(saved), disks, hardware)
            }
            None => {
                let mut hardware = Hardware::new(plan, host);
                (
                    None,
                    attach_disks(&mut hardware, image, &vm.layers),
                    hardware,
                )
            }
        };

        let windows = meter.store().map(|store| store.windows(&hardware.backends));
        let windows = windows.transpose()?.into_iter().flatten();
        let overlay = saved.as_ref().map(|saved| saved.overlay.try_clone());
        let inputs = inputs_disk(plan, saved.as_ref())?;
        let is_debugged = vm.gdb_port.is_some() || vm.keep.is_some();
        let debugger = is_debugged.then(|| relay::listen("debugger"));
        let (agent, agents_end) = UnixStream::pair()?;
        let (qmp, qemus_end) = UnixStream::pair()?;
        let qmp = Qmp::new(qmp)?;
        let mut jail = Jail::default();
        jail.is_mergeable = plan.merges_bitmaps;
        let open = |path: &String| File::open(path).with_context(|| path.clone());
        let files = args::Files {
            kernel: jail.give_copy([image.into()])?,
            initramfs: jail.give_copy(
                [GUEST_INITRAMFS.into()]
                    .into_iter()
                    .chain(present(paths::initrd_of(image))),
            )?,
            disk: jail.lend(open(&disks.root)?),
            read_only_disks: (disks.read_only.iter())
                .map(|disk| Ok(jail.lend(open(disk)?)))
                .collect::<Result<_>>()?,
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
        let mailbox = qemu::scratch_file()?;
        let mailbox_name = args::path(jail.give(mailbox.try_clone()?)?);
        let command = args::command(plan, &hardware, host, &files);
        report.summary.machine.qemu_command.clone_from(&command);

        let mut guest = Guest {
            clock: None,
            boot_exits: exits.unwrap_or_default(),
            recorder: plan.sample_cycles.map(Recorder::new),
            qemu: Qemu::start(&command, jail, &report.dir.qemu_log())?,
            qmp,
            meter,
            hardware,
            disks,
            mailbox: (mailbox, mailbox_name),
            dimms: vm.dimms.clone(),
        };
        if guest.qmp.await_machine(boot_limit).is_err() {
            return Err(guest.post_mortem(report));
        }
        if plan.merges_bitmaps {
            host::ksm::finish(boot_limit)?;
        }
        if let Some(saved) = &saved {
            let loaded = guest.qmp.load_devices(&saved.devices);
            loaded.with_context(|| format!("cannot restore the guest: {}", guest.qemu.log()))?;
        }
        if processors.len() == plan.cores as usize {
            guest.qemu.pin_vcpus(&processors)?;
            report.summary.machine.pinned_to = processors;
        }
        if let Some((drift, exits)) = plan.boot_drift.zip(exits) {
            let clock = GuestClock::attach(guest.qemu.vm()?, plan.cores)?;
            clock.hide(exits, drift)?;
            guest.clock = Some(clock);
            let fidelity = &mut report.summary.fidelity;
            (fidelity.hiding, fidelity.boot_exit_cycles) = (true, exits.instruction);
            fidelity.fault_exit_cycles = exits.fault;
            fidelity.interrupt_exit_cycles = exits.interrupt;
        }
        if saved.is_none() {
            guest.start_sampling(Part::Boot)?;
        }
        guest.qmp.resume()?;
        if let Some(saved) = saved {
            snapshot::update_agent(&saved.header, &agent).map_err(|error| {
                Blame::Workload.because(format!(
                    "the restored guest does not take our agent: {error:#}"
                ))
            })?;
        }
        Ok((guest, agent))
    }

    pub fn start_sampling(&mut self, part: Part) -> Result<()> {
        self.with_recorder(|recorder, clock| recorder.start(part, clock))
    }

    pub fn stop_sampling(&mut self) -> Result<()> {
        self.with_recorder(Recorder::stop)
    }

    fn with_recorder(
        &mut self,
        act: impl FnOnce(&mut Recorder, &GuestClock) -> Result<()>,
    ) -> Result<()> {
        let both = self.recorder.as_mut().zip(self.clock.as_ref());
        both.map_or(Ok(()), |(recorder, clock)| act(recorder, clock))
    }

    pub fn read_memory(&mut self, physical_address: u64, bytes: u64) -> Result<Vec<u8>> {
        ensure!(bytes <= MOST_READ_BYTES, "the guest's symbols are absurd");
        self.qmp
            .save_memory(physical_address, bytes, &self.mailbox.1)?;
        let mut memory = Vec::new();
        (&self.mailbox.0).rewind()?;
        (&self.mailbox.0).read_to_end(&mut memory)?;
        Ok(memory)
    }

    /// Returns the DIMM's size.
    pub fn plug_dimm(&mut self) -> Result<Size> {
        let next = self.dimms.first();
        let Dimm { size, node } =
            *next.context("no DIMM is left; give the run a --dimm for each")?;
        let backend = format!("ram{}", self.hardware.backends.len() - self.dimms.len());
        self.qmp
            .add_device(json!({ "driver": "pc-dimm", "memdev": backend, "node": node }))?;
        self.dimms.remove(0);
        Ok(size)
    }

    /// Returns the snapshot's size. The guest goes on afterwards.
    pub fn save(&mut self, name: &str, plan: &GuestPlan, host: &Facts) -> Result<u64> {
        self.qmp.stop()?;
        let devices = self.qmp.save_devices()?;
        let saved = Saved {
            header: Header::new(plan, host, &self.hardware, &self.disks, &devices)?,
            devices,
            overlay: self.qemu.overlay()?,
        };
        let bytes = snapshot::save(name, &saved, store_of(&self.meter)?);
        self.qmp.resume().and(bytes)
    }

    pub fn evict(&mut self, report: &mut Report) -> Result<()> {
        store_of(&self.meter)?.evict_all(|_, _| Ok(()))?;
        self.sample(report)
    }

    /// Records what its memory costs. It fails if the host has run out of room for the guest.
    pub fn sample(&mut self, report: &mut Report) -> Result<()> {
        self.meter.sample(self.qemu.pid(), report)?;
        self.with_recorder(Recorder::thin_out)?;
        self.check_room()
    }

    /// Fails if the guest's memory, or what it has written to its disk, fills the host.
    pub fn check_room(&self) -> Result<()> {
        self.meter.check_room()?;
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
            .or_else(|| why_init_did_not_start(console))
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

fn why_init_did_not_start(console: &str) -> Option<&'static str> {
    if console.contains("Unable to mount root fs") {
        Some("its kernel lacks CONFIG_BLK_DEV_INITRD, or had no memory for the initramfs")
    } else {
        console
            .contains("Failed to execute /init (error -8)")
            .then_some("its kernel lacks CONFIG_BINFMT_ELF")
    }
}

/// Gives a guest that is to boot `image` its disks.
fn attach_disks(hardware: &mut Hardware, image: &str, layers: &[String]) -> Disks {
    let mut read_only = layers.to_vec();
    for index in 0..layers.len() {
        hardware.add_disk(index, &format!("{LAYER_SERIAL}{index}"));
    }
    if let Some(modules) = present(paths::modules_of(image)) {
        hardware.add_disk(layers.len(), MODULES_SERIAL);
        read_only.push(modules);
    }
    let root = GUEST_DISK.into();
    Disks { root, read_only }
}

fn present(path: String) -> Option<String> {
    Path::new(&path).exists().then_some(path)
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

fn store_of(meter: &MemoryMeter) -> Result<&Store> {
    meter.store().context("a snapshot needs the store")
}
