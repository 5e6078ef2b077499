//! The guest's state, for the supervisor.
//!
//! The user's command may have filled, deleted or unmounted anything, so this starts no program
//! and leaves out what it cannot read.

use std::path::Path;
use std::{env, fs, ptr};

use formats::kernel;
use formats::message::GuestState;

use crate::huge_pages;

const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
const WRITABLE_MOUNTS: [&str; 3] = ["/", "/dev/shm", "/run"];

pub fn describe() -> GuestState {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let is_full = |mount: &&str| {
        rustix::fs::statvfs(*mount).is_ok_and(|fs| fs.f_bavail == 0 && fs.f_blocks > 0)
    };
    GuestState {
        kernel: rustix::system::uname().release().to_string_lossy().into(),
        command_line: read("/proc/cmdline"),
        clock_source: read(CLOCK_SOURCE).trim().into(),
        meminfo: read("/proc/meminfo"),
        dmesg: kernel_log().unwrap_or_default(),
        taint: read("/proc/sys/kernel/tainted").trim().parse().unwrap_or(0),
        huge_pages: huge_pages::mode(),
        unused_parameters: kernel::parameters(&read("/proc/cmdline"))
            .into_iter()
            .filter(|parameter| is_unused(kernel::parameter_name(parameter)))
            .collect(),
        full_file_systems: WRITABLE_MOUNTS
            .into_iter()
            .filter(is_full)
            .map(String::from)
            .collect(),
    }
}

/// The log as `dmesg` prints it.
fn kernel_log() -> Option<String> {
    const READ_ALL: libc::c_int = 3;
    const SIZE_BUFFER: libc::c_int = 10;

    // SAFETY: this action uses no buffer.
    let size = unsafe { libc::klogctl(SIZE_BUFFER, ptr::null_mut(), 0) };
    // Each line's time and level are added as it is read.
    let room = size.checked_mul(4)?;
    let mut buffer = vec![0u8; room.try_into().ok()?];
    // SAFETY: the buffer has `room` bytes.
    let length = unsafe { libc::klogctl(READ_ALL, buffer.as_mut_ptr().cast(), room) };
    let text = String::from_utf8_lossy(buffer.get(..length.try_into().ok()?)?);
    let lines = text.split_inclusive('\n');
    Some(
        lines
            .map(|line| line.split_once('>').map_or(line, |(_level, rest)| rest))
            .collect(),
    )
}

fn is_unused(name: &str) -> bool {
    match name.split_once('.') {
        // The kernel logs a sysctl that it cannot set.
        Some(("sysctl", _)) => false,
        // It keeps any other name with a dot for a module, which may never come.
        Some((module, parameter)) => {
            let path = format!("/sys/module/{module}/parameters/{parameter}");
            !Path::new(&path).exists() && !Path::new(&path.replace('-', "_")).exists()
        }
        // It hands the rest of what it does not know to init.
        None => env::var_os(name).is_some() || env::args_os().any(|arg| arg == name),
    }
}
