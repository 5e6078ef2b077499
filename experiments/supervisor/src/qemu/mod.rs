//! The QEMU process, which never outlives the supervisor.

pub mod args;
pub mod departures;
pub mod hardware;
pub mod jail;
mod numa;
pub mod qmp;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};
use tempfile::NamedTempFile;

use crate::{host, journal};
use jail::Jail;

/// After these QEMU pauses the guest and stays.
const FATAL_MESSAGES: [&str; 3] = ["kvm run failed", "KVM internal error", "KVM: entry failed"];

/// QEMU says this of each range that the guest reports free. It has freed the range by then, but goes
/// on to try `madvise`, which the store's kind of mapping does not take.
const HARMLESS_MESSAGE: &str = "Failed to discard range";

/// How QEMU names the overlays that it makes and unlinks.
const OVERLAY_PREFIX: &str = "vl.";
/// Where it makes them.
pub const SCRATCH_DIR: &str = "/var/tmp";

/// A file with no name, on a disk.
pub fn scratch_file() -> Result<File> {
    tempfile::tempfile_in(SCRATCH_DIR).context(SCRATCH_DIR)
}

/// An empty file that [`Qemu::overlay`] will find as it finds QEMU's own.
pub fn new_overlay() -> Result<File> {
    Ok(NamedTempFile::with_prefix_in(OVERLAY_PREFIX, SCRATCH_DIR)?.into_file())
}

/// A pipe that leads to `log`.
fn without_harmless_messages(mut log: File) -> Result<OwnedFd> {
    let (reader, writer) = io::pipe()?;
    thread::spawn(move || {
        let lines = BufReader::new(reader).lines().map_while(Result::ok);
        for line in lines.filter(|line| !line.contains(HARMLESS_MESSAGE)) {
            // QEMU must not be left to wait on a full disk.
            let _ = writeln!(log, "{line}");
        }
    });
    Ok(writer.into())
}

pub struct Qemu {
    child: Child,
    log: PathBuf,
}

impl Qemu {
    pub fn start(command: &[String], jail: Jail, log: &Path) -> Result<Qemu> {
        let mut output = OwnedFd::from(File::create(log)?);
        if command
            .iter()
            .any(|word| word.contains("free-page-reporting"))
        {
            output = without_harmless_messages(output.into())?;
        }
        let mut qemu = Command::new(&command[0]);
        qemu.args(&command[1..])
            .env("TMPDIR", SCRATCH_DIR)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        jail.confine(&mut qemu)?;
        let child = qemu.spawn();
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

    /// Gives each vCPU one of these processors.
    pub fn pin_vcpus(&self, processors: &[usize]) -> Result<()> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid()))?.flatten();
        let is_vcpu = |thread: &fs::DirEntry| {
            let name = fs::read_to_string(thread.path().join("comm"));
            name.is_ok_and(|name| name.trim_end().ends_with("/KVM"))
        };
        let vcpus: Vec<_> = threads.filter(is_vcpu).collect();
        ensure!(
            vcpus.len() == processors.len(),
            "cannot pin {} vCPUs, since QEMU names {} threads as such",
            processors.len(),
            vcpus.len()
        );
        for (vcpu, &processor) in vcpus.iter().zip(processors) {
            let thread = Pid::from_raw(vcpu.file_name().to_string_lossy().parse()?);
            host::processors::pin(thread, processor)?;
        }
        Ok(())
    }

    /// Why KVM has stopped the guest for good, if it has.
    pub fn fatal_message(&self) -> Option<String> {
        let is_fatal = |line: &&str| FATAL_MESSAGES.iter().any(|fatal| line.contains(fatal));
        self.log().lines().find(is_fatal).map(String::from)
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
