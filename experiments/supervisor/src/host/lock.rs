//! One run at a time on a host.

use std::fs::{self, File, TryLockError};

use anyhow::{Context, Result, bail};

/// Emptied by a reboot, which also ends the run and resets the knobs.
pub const RUNTIME_DIR: &str = "/run/0sim";
const LOCK: &str = "/run/0sim/lock";

/// Held until every copy of it is closed, so it passes through a fork and ends with a crash.
pub struct HostLock {
    _file: File,
}

impl HostLock {
    pub fn take(stem: &str) -> Result<HostLock> {
        fs::create_dir_all(RUNTIME_DIR).context(RUNTIME_DIR)?;
        let file = File::options()
            .create(true)
            .append(true)
            .open(LOCK)
            .context(LOCK)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(LOCK)?;
                bail!(
                    "the host is busy with another run; wait for it, or end it with \
                     `runner cancel HOST USER {holder}`"
                );
            }
            result => result.context(LOCK)?,
        }
        fs::write(LOCK, stem)?;
        Ok(HostLock { _file: file })
    }
}
