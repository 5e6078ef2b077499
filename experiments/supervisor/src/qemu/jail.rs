//! Running QEMU with no privileges, since a guest's kernel and a debugger can both reach into it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{MetadataExt, fchown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, chown, mknodat};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{Gid, Signal, Uid, set_parent_process_death_signal};
use rustix::thread::{self, UnshareFlags};

/// QEMU's user and group. It lies outside every range that accounts are given from, so the host
/// needs no account for it, and no other process can signal or trace QEMU.
const ID: u32 = 2_147_000_000;

/// What QEMU will have access to.
#[derive(Default)]
pub struct Jail {
    inherited: Vec<OwnedFd>,
    /// Whether KSM may merge its memory.
    pub is_mergeable: bool,
}

impl Jail {
    /// Passes on a socket, or a file that anyone may read.
    pub fn lend(&mut self, fd: impl Into<OwnedFd>) -> RawFd {
        let fd = fd.into();
        let number = fd.as_raw_fd();
        self.inherited.push(fd);
        number
    }

    /// Passes on a file of this run's own, and makes QEMU its owner so that it can reopen it.
    pub fn give(&mut self, file: impl Into<OwnedFd>) -> Result<RawFd> {
        let file = file.into();
        fchown(&file, Some(ID), Some(ID)).context("cannot give a file to QEMU")?;
        Ok(self.lend(file))
    }

    /// Passes on a copy of files, end to end, whose owner and mode are not ours to change.
    pub fn give_copy(&mut self, paths: impl IntoIterator<Item = String>) -> Result<RawFd> {
        let mut copy = super::scratch_file()?;
        for path in paths {
            File::open(&path)
                .and_then(|mut file| io::copy(&mut file, &mut copy))
                .with_context(|| format!("cannot copy {path} to {}", super::SCRATCH_DIR))?;
        }
        self.give(copy)
    }

    /// Makes `command` start in the jail, and die with this process.
    pub fn confine(self, command: &mut Command) -> Result<()> {
        let (uid, gid) = (Uid::from_raw(ID), Gid::from_raw(ID));
        let mut devices = Vec::new();
        for path in [c"/dev/kvm", c"/dev/null", c"/dev/urandom"] {
            devices.push((path, fs::metadata(path.to_str()?)?.rdev()));
        }
        let enter = move || {
            for fd in &self.inherited {
                fcntl_setfd(fd.as_fd(), FdFlags::empty())?;
            }
            // In a /dev of its own, QEMU can open KVM whatever the host's rules for that are.
            // SAFETY: the table of descriptors is not among what is unshared.
            unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
            mount_change(
                c"/",
                MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
            )?;
            mount(c"dev", c"/dev", c"tmpfs", MountFlags::NOEXEC, c"mode=755")?;
            for &(path, device) in &devices {
                mknodat(
                    CWD,
                    path,
                    FileType::CharacterDevice,
                    Mode::RUSR | Mode::WUSR,
                    device,
                )?;
                chown(path, Some(uid), Some(gid))?;
            }
            if self.is_mergeable {
                crate::host::ksm::offer_memory()?;
            }
            thread::set_thread_groups(&[])?;
            thread::set_thread_gid(gid)?;
            thread::set_thread_uid(uid)?;
            // Last, because a change of user clears it.
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        // SAFETY: between fork and exec, the closure makes only plain system calls.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }
}
