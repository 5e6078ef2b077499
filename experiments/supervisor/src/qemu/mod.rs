//! The QEMU process, which never outlives the supervisor.

pub mod args;
pub mod qmp;

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, Signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{host, journal};

/// After these QEMU pauses the guest and stays.
const FATAL_MESSAGES: [&str; 3] = ["kvm run failed", "KVM internal error", "KVM: entry failed"];

/// How QEMU names the overlays that it makes and unlinks.
pub const OVERLAY_PREFIX: &str = "vl.";

pub struct Qemu {
    child: Child,
    log: PathBuf,
}

impl Qemu {
    pub fn start(command: &[String], inherited: Vec<OwnedFd>, log: &Path) -> Result<Qemu> {
        let output = File::create(log)?;
        let mut qemu = Command::new(&command[0]);
        qemu.args(&command[1..])
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        let prepare = move || {
            inherited
                .iter()
                .try_for_each(|fd| fcntl_setfd(fd.as_fd(), FdFlags::empty()))?;
            Ok(process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        };
        // SAFETY: between fork and exec, the closure makes only plain system calls.
        let child = unsafe { qemu.pre_exec(prepare) }.spawn();
        let child = child.context("cannot start QEMU; `runner setup00000` installs it")?;
        let qemu = Qemu {
            child,
            log: log.into(),
        };
        host::set_oom_score(qemu.pid(), 1000)?;
        Ok(qemu)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A copy of QEMU's descriptor for the KVM virtual machine.
    pub fn vm(&self) -> Result<OwnedFd> {
        let path = self.open_file("anon_inode:kvm-vm")?;
        let number = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .parse()?;
        let qemu = process::pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
        Ok(process::pidfd_getfd(
            qemu,
            number,
            PidfdGetfdFlags::empty(),
        )?)
    }

    /// Whether a vCPU has run, and so whether all of them are set up.
    pub fn has_entered_guest(&self) -> bool {
        /// Counted from the field after the process's name.
        const GUEST_TIME: usize = 40;

        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap_or_default();
        let fields = stat.rsplit(") ").next().unwrap_or_default();
        (fields.split(' ').nth(GUEST_TIME)).is_some_and(|ticks| ticks != "0")
    }

    /// What the guest has written to its disk, in the qcow2 format.
    pub fn overlay(&self) -> Result<File> {
        Ok(File::open(self.open_file(OVERLAY_PREFIX)?)?)
    }

    /// The path under `/proc` of a file that has no other, by how its name began.
    fn open_file(&self, prefix: &str) -> Result<PathBuf> {
        let is_wanted = |target: PathBuf| {
            (target.file_name()).is_some_and(|name| name.to_string_lossy().starts_with(prefix))
        };
        (fs::read_dir(format!("/proc/{}/fd", self.pid()))?.flatten())
            .map(|entry| entry.path())
            .find(|path| fs::read_link(path).is_ok_and(is_wanted))
            .with_context(|| format!("QEMU has no {prefix} open"))
    }

    /// Gives each vCPU a processor of its own, if there are enough.
    pub fn pin_vcpus(&self, vcpus: u32) -> Result<()> {
        let allowed = sched_getaffinity(None)?;
        if allowed.count() < vcpus {
            return Ok(());
        }
        // From the top, since interrupts and housekeeping favour processor 0.
        let mut processors = (0..CpuSet::MAX_CPU)
            .rev()
            .filter(|&cpu| allowed.is_set(cpu));
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid()))?.flatten() {
            let name = fs::read_to_string(thread.path().join("comm")).unwrap_or_default();
            if name.trim_end().ends_with("/KVM") {
                let mut only = CpuSet::new();
                only.set(processors.next().context("QEMU has too many vCPUs")?);
                let thread = Pid::from_raw(thread.file_name().to_string_lossy().parse()?);
                sched_setaffinity(thread, &only)?;
            }
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        let log = self.log();
        match log
            .lines()
            .find(|line| FATAL_MESSAGES.iter().any(|fatal| line.contains(fatal)))
        {
            Some(line) => bail!("KVM stopped the guest: {line}"),
            None => Ok(()),
        }
    }

    pub fn log(&self) -> String {
        journal::read_log(&self.log)
    }

    /// The guest's disk is thrown away, so there is nothing to shut down.
    pub fn end(&mut self) -> Result<ExitStatus> {
        self.child.kill()?;
        Ok(self.child.wait()?)
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
