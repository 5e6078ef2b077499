//! Moving the user's home, and so the results, to a device of its own.

use std::time::Duration;

use anyhow::Result;

use super::device::{self, Device};
use crate::remote::{Cmd, Host, Shell};

/// The old home stays beneath, so the user can still log in if the device is lost.
const MOVE: &str = r#"
    staging=/run/0sim-home
    wipefs --all --quiet "$1"
    mkfs.ext4 -q -L 0sim-home "$1"
    mkdir -p "$staging"
    mount "$1" "$staging"
    trap 'umount "$staging"; rmdir "$staging"' EXIT
    cp -a "$2/." "$staging"
    sync --file-system "$staging"
    mount "$1" "$2"
"#;
/// sshd starts after the network, so nobody logs in beneath it.
const OPTIONS: &str = "nofail,x-systemd.device-timeout=60,x-systemd.before=network.target";
const LIMIT: Duration = Duration::from_secs(6 * 3600);

pub struct Home(pub Device);

impl Home {
    /// Finds any reason to refuse, without changing the host.
    pub fn check(&self, host: &Host) -> Result<()> {
        if self.is_mounted(host, &folder(host)?)? {
            Ok(())
        } else {
            self.0.check_erasable(host, "a home")
        }
    }

    pub fn provide(&self, host: &Host) -> Result<()> {
        let (path, folder) = (&self.0.path, folder(host)?);
        let title = format!("Moving {folder} to {path}");
        let cmd = Cmd::script(MOVE).args([path, &folder]).alone();
        let work = |_: &_| host.run(&cmd.deadline(LIMIT)).map(drop);
        super::step_unless(self.is_mounted(host, &folder)?, &title, work)?;
        let folder = folder.replace(' ', r"\040");
        device::persist(host, path, &format!("{folder} ext4 {OPTIONS} 0 2"))
    }

    fn is_mounted(&self, host: &Host, folder: &str) -> Result<bool> {
        host.test(&Cmd::new("findmnt").args(["--source", &self.0.path, "--mountpoint", folder]))
    }
}

fn folder(host: &Host) -> Result<String> {
    Ok(host.run(&Cmd::new("pwd").arg("-P"))?.trim_end().into())
}
