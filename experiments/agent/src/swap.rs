//! The guest's swap disk.

use std::ffi::CString;
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use formats::job::SWAP_SERIAL;

use crate::serve::PATH;

/// Starts swapping, if the host has attached a disk for that.
pub fn enable() -> Result<()> {
    let mut disks = fs::read_dir("/sys/block")?.flatten();
    let is_ours = |serial: String| serial.trim() == SWAP_SERIAL;
    let Some(disk) =
        disks.find(|disk| fs::read_to_string(disk.path().join("serial")).is_ok_and(is_ours))
    else {
        return Ok(());
    };
    let device = format!("/dev/{}", disk.file_name().display());
    let made = Command::new("mkswap")
        .arg(&device)
        .env("PATH", PATH)
        .output();
    ensure!(
        made.context("cannot run mkswap")?.status.success(),
        "mkswap failed on {device}"
    );

    // SAFETY: the path is a C string that outlives the call.
    match unsafe { libc::swapon(CString::new(device)?.as_ptr(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error())
            .context("cannot swap; the guest's kernel needs CONFIG_SWAP"),
    }
}
