//! The guest's swap disk.

use std::ffi::CString;
use std::io;

use anyhow::{Context, Result};
use formats::job::SWAP_SERIAL;

use crate::{boot, devices};

/// Starts swapping, if the host has attached a disk for that.
pub fn enable() -> Result<()> {
    let Some(disk) = devices::disk(SWAP_SERIAL) else {
        return Ok(());
    };
    let device = disk.display().to_string();
    boot::run(&["mkswap", &device])?;

    // SAFETY: the path is a C string that outlives the call.
    match unsafe { libc::swapon(CString::new(device)?.as_ptr(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error())
            .context("cannot swap; the guest's kernel needs CONFIG_SWAP"),
    }
}
