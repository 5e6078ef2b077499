//! Block devices that setup may be given, and the host's list of what to mount.

use anyhow::{Result, ensure};

use crate::error::usage;
use crate::remote::{Cmd, Shell};
use crate::ui;

/// Devices go by UUID, since names can change.
const PERSIST: &str = r#"
    source=$1
    if [ -b "$1" ]; then source="UUID=$(blkid --probe -s UUID -o value "$1")"; fi
    grep -q "^$source[[:space:]]" /etc/fstab && exit
    [ -z "$(tail -c 1 /etc/fstab)" ] || echo >> /etc/fstab
    printf '%s %s\n' "$source" "$2" >> /etc/fstab
"#;

#[derive(Debug, PartialEq, Eq)]
pub struct Device {
    pub path: String,
    may_erase: bool,
}

impl Device {
    /// `erase` is what the user has agreed to lose.
    pub fn new(name: &str, erase: &[String]) -> Self {
        let path = path_of(name);
        let may_erase = erase.iter().any(|name| path_of(name) == path);
        Self { path, may_erase }
    }

    /// Refuses unless the device is idle and the user has agreed to its loss.
    pub fn check_erasable(&self, host: &dyn Shell, purpose: &str) -> Result<()> {
        let (path, name) = (&self.path, host.name());
        let is_device = host.test(&Cmd::new("test").args(["-b", path]))?;
        ensure!(is_device, "{name} has no block device {path}; see `lsblk`");
        let real_path = host.run(&Cmd::new("readlink").args(["-f", path]))?;
        ensure!(
            !real_path.starts_with("/dev/zd"),
            "{path} is a ZFS volume, which can hang a host that is short of memory; use a disk"
        );
        // The kernel refuses an exclusive open of a device that is mounted or part of another.
        let dry_run = Cmd::new("wipefs").args(["--all", "--no-act", path]).sudo();
        let mounts = Cmd::new("lsblk").args(["--noheadings", "--output=MOUNTPOINT", path]);
        ensure!(
            host.run(&mounts)?.trim().is_empty() && host.output(&dry_run)?.status == 0,
            "{path} is in use on {name}; choose another device"
        );
        let question = format_args!("Erase everything on {path} of {name}?");
        if self.may_erase || ui::confirm(question)? == Some(true) {
            return Ok(());
        }
        Err(usage(format_args!(
            "{purpose} on {path} would erase it; to confirm, add --erase {path}"
        )))
    }
}

/// Refuses a device with two jobs, and an agreement to erase one with none.
pub fn check_names(devices: &[&str], erase: &[String]) -> Result<()> {
    let uses = |path: &str| devices.iter().filter(|&&device| device == path).count();
    if let Some(twice) = devices.iter().find(|path| uses(path) > 1) {
        return Err(usage(format_args!("{twice} is given two jobs")));
    }
    match (erase.iter().map(|name| path_of(name))).find(|path| uses(path) == 0) {
        Some(stray) => Err(usage(format_args!(
            "--erase names {stray}, but no other flag does"
        ))),
        None => Ok(()),
    }
}

/// Lists `source` in `/etc/fstab`, with the other five `fields`.
pub fn persist(host: &dyn Shell, source: &str, fields: &str) -> Result<()> {
    let persist = Cmd::script(PERSIST).args([source, fields]);
    host.run(&persist.sudo()).map(drop)
}

fn path_of(name: &str) -> String {
    format!("/dev/{}", name.strip_prefix("/dev/").unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::shell::fake::FakeHost;

    #[test]
    fn agreeing_to_lose_a_device_does_not_erase_one_that_is_unfit() {
        let check = |answers: &[_]| {
            let device = Device::new("sdb", &["sdb".into()]);
            device.check_erasable(&FakeHost::answering(answers), "swap")
        };
        assert!(check(&[]).is_ok());
        for (answer, cause) in [
            (("test -b", 1, ""), "no block device"),
            (("readlink", 0, "/dev/zd16\n"), "ZFS"),
            (("lsblk", 0, "\n/home\n"), "in use"),
            (("wipefs", 1, ""), "in use"),
        ] {
            assert!(
                check(&[answer]).unwrap_err().to_string().contains(cause),
                "{cause}"
            );
        }
    }

    #[test]
    fn only_a_device_named_twice_may_be_erased() {
        let erase = ["/dev/sdb".into()];
        assert!(Device::new("sdb", &erase).may_erase);
        assert!(!Device::new("/dev/sdb1", &erase).may_erase);
    }

    #[test]
    fn each_device_has_one_job() {
        assert!(check_names(&["/dev/sdb", "/dev/sdc"], &["sdb".into()]).is_ok());
        assert!(check_names(&["/dev/sdb", "/dev/sdb"], &[]).is_err());
        assert!(check_names(&["/dev/sdc"], &["sdb".into()]).is_err());
    }
}
