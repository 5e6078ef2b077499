//! The ioctls of the patched kernel's two devices.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

const WRITE: u64 = 1 << 30;
const READ: u64 = 2 << 30;

/// `_IO`
pub const fn plain(kind: u64, number: u64) -> u64 {
    kind << 8 | number
}

/// `_IOW`
pub const fn write<T>(kind: u64, number: u64) -> u64 {
    WRITE | sized::<T>(kind, number)
}

/// `_IOR`
pub const fn read<T>(kind: u64, number: u64) -> u64 {
    READ | sized::<T>(kind, number)
}

/// `_IOWR`
pub const fn read_write<T>(kind: u64, number: u64) -> u64 {
    READ | WRITE | sized::<T>(kind, number)
}

const fn sized<T>(kind: u64, number: u64) -> u64 {
    (size_of::<T>() as u64) << 16 | plain(kind, number)
}

/// # Safety
///
/// `argument` must be what the device expects for `request`: an integer, or a valid pointer.
pub unsafe fn call<T>(device: impl AsFd, request: u64, argument: T) -> io::Result<i32> {
    // SAFETY: the caller vouches for the argument.
    match unsafe { libc::ioctl(device.as_fd().as_raw_fd(), request, argument) } {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
