//! The guest's swap devices.

use std::ffi::CString;
use std::io;

use anyhow::{Context, Result};
use formats::job::SWAP_SERIAL;

use crate::{boot, devices};

/// Starts swapping, if the host has attached a disk for that.
pub fn enable() -> Result<()> {
    devices::disk(SWAP_SERIAL).map_or(Ok(()), |disk| start(&disk.display().to_string()))
}

pub fn start(device: &str) -> Result<()> {
    boot::run(&["mkswap", device])?;

    // SAFETY: the path is a C string that outlives the call.
    match unsafe { libc::swapon(CString::new(device)?.as_ptr(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error())
            .context("cannot swap; the guest's kernel needs CONFIG_SWAP"),
    }
}

pub fn stop(device: &str) -> Result<()> {
    // SAFETY: the path is a C string that outlives the call.
    match unsafe { libc::swapoff(CString::new(device)?.as_ptr()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()).context("cannot stop swapping"),
    }
}
