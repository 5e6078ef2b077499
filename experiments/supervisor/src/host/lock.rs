//! One run at a time on a host.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{PermissionsExt, fchown};

use anyhow::{Context, Result, bail};

/// Emptied by a reboot, which also ends the run and resets the knobs.
pub const RUNTIME_DIR: &str = "/run/0sim";
const LOCK: &str = "/run/0sim/lock";
const GATE: &str = "/run/0sim/lock.gate";

/// Held until every copy of it is closed, so it passes through a fork and ends with a crash.
pub struct HostLock {
    _file: File,
}

impl HostLock {
    /// Only `owner` may read the lock, since any account that can open a file can lock it.
    pub fn take(stem: &str, owner: u32) -> Result<HostLock> {
        fs::create_dir_all(RUNTIME_DIR).context(RUNTIME_DIR)?;
        fs::set_permissions(RUNTIME_DIR, Permissions::from_mode(0o711))?;
        // Held for an instant, so that nobody reads the lock before its holder is named there.
        let gate = File::create(GATE).context(GATE)?;
        gate.lock().context(GATE)?;

        let file = File::options()
            .create(true)
            .append(true)
            .open(LOCK)
            .context(LOCK)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(LOCK)?;
                bail!(
                    "the host is busy with another run or a kept guest; wait for it, or end it with \
                     `runner cancel HOST USER {holder}`"
                );
            }
            result => result.context(LOCK)?,
        }
        fs::write(LOCK, stem)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        fchown(&file, Some(owner), None)?;
        Ok(HostLock { _file: file })
    }
}
