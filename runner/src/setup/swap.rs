//! Swap space, for the guest memory that the host cannot keep.

use std::time::Duration;

use anyhow::{Result, ensure};
use formats::Size;
use formats::size::{GIB, MIB};

use super::probe;
use crate::error::usage;
use crate::remote::{Cmd, Host};
use crate::ui;

const FILE: &str = "/var/lib/0sim/swap";
const LARGEST_DEFAULT: Size = Size::gib(32);
/// Left free for the guest's disk and for results.
const RESERVE_BYTES: u64 = GIB;
const LIMIT: Duration = Duration::from_secs(1800);

const MAKE_FILE: &str = r#"
    if grep -q "^$1 " /proc/swaps; then swapoff "$1"; fi
    mkdir -p "$(dirname "$1")"
    rm -f "$1"
    trap 'rm -f "$1"' EXIT
    install -m 600 /dev/null "$1"
    fallocate --length "$2" "$1"
    mkswap "$1"
    swapon "$1"
    trap - EXIT
"#;

const MAKE_DEVICE: &str = r#"
    wipefs --all --quiet "$1"
    mkswap --label 0sim-swap "$1"
    swapon "$1"
"#;

/// Devices go by UUID, since names can change. `nofail` lets the host boot if the area is gone.
const PERSIST: &str = r#"
    if [ -b "$1" ]; then set -- "UUID=$(blkid --probe -s UUID -o value "$1")"; fi
    grep -q "^$1[[:space:]]" /etc/fstab && exit
    [ -z "$(tail -c 1 /etc/fstab)" ] || echo >> /etc/fstab
    echo "$1 none swap nofail 0 0" >> /etc/fstab
"#;

/// Undoes the three above, for the file `$1` and for every device that has our label.
const REMOVE: &str = r#"
    for area in "$1" $(blkid --match-token LABEL=0sim-swap --output device); do
        if grep -q "^$area " /proc/swaps; then swapoff "$area"; fi
        if [ -b "$area" ]; then area="UUID=$(blkid --probe -s UUID -o value "$area")"; fi
        sed -i --follow-symlinks "\\|^$area none swap nofail 0 0\$|d" /etc/fstab
    done
"#;

pub fn remove(host: &Host) -> Result<()> {
    host.run(&Cmd::script(REMOVE).arg(FILE).sudo().deadline(LIMIT))
        .map(drop)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Swap {
    File(Option<Size>),
    Devices(Vec<Device>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Device {
    path: String,
    may_erase: bool,
}

impl Swap {
    /// `devices` is `None` when the step was not asked for.
    pub fn new(
        devices: Option<&[String]>,
        size: Option<Size>,
        erase: &[String],
    ) -> Result<Option<Self>> {
        let paths = Vec::from_iter(devices.unwrap_or_default().iter().map(device_path));
        let erase = Vec::from_iter(erase.iter().map(device_path));
        if let Some(stray) = erase.iter().find(|path| !paths.contains(path)) {
            return Err(usage(format_args!(
                "--erase names {stray}, but --swap does not"
            )));
        }
        match (devices, size) {
            (Some([]), size) => Ok(Some(Self::File(size))),
            (_, Some(_)) => Err(usage("--swap_size needs --swap, with no device")),
            (None, None) => Ok(None),
            (Some(_), None) => {
                let devices = paths.into_iter().map(|path| Device {
                    may_erase: erase.contains(&path),
                    path,
                });
                Ok(Some(Self::Devices(devices.collect())))
            }
        }
    }

    pub fn device_paths(&self) -> Vec<&str> {
        match self {
            Self::File(_) => Vec::new(),
            Self::Devices(devices) => devices.iter().map(|device| &*device.path).collect(),
        }
    }

    /// Finds any reason to refuse, without changing the host.
    pub fn check(&self, host: &Host) -> Result<()> {
        match self {
            Self::File(size) => size_to_make(host, *size).map(drop),
            Self::Devices(devices) => (devices.iter()).try_for_each(|device| device.check(host)),
        }
    }

    pub fn provide(&self, host: &Host) -> Result<()> {
        match self {
            Self::File(size) => {
                let make = |size: Size| Cmd::script(MAKE_FILE).args([FILE, &size.to_string()]);
                provide_area(host, FILE, size_to_make(host, *size)?.map(make))
            }
            Self::Devices(devices) => devices.iter().try_for_each(|Device { path, .. }| {
                let make = Cmd::script(MAKE_DEVICE).arg(path);
                provide_area(host, path, (!is_active(host, path)?).then_some(make))
            }),
        }
    }
}

impl Device {
    fn check(&self, host: &Host) -> Result<()> {
        let (path, name) = (&self.path, host.name());
        let is_device = host.test(&Cmd::new("test").args(["-b", path]))?;
        ensure!(is_device, "{name} has no block device {path}; see `lsblk`");
        if is_active(host, path)? {
            return Ok(());
        }
        // The kernel refuses an exclusive open of a device that is mounted or part of another.
        let dry_run = Cmd::new("wipefs").args(["--all", "--no-act", path]).sudo();
        let mounts = Cmd::new("lsblk").args(["--noheadings", "--output=MOUNTPOINT", path]);
        ensure!(
            host.run(&mounts)?.trim().is_empty() && host.output(&dry_run)?.status == 0,
            "{path} is in use on {name}; choose another device, or leave it out to use a file"
        );
        let question = format_args!("Erase everything on {path} of {name}?");
        if self.may_erase || ui::confirm(question)? == Some(true) {
            return Ok(());
        }
        Err(usage(format_args!(
            "swap on {path} would erase it; to confirm, add --erase {path}"
        )))
    }
}

fn device_path(name: impl AsRef<str>) -> String {
    let name = name.as_ref();
    format!("/dev/{}", name.strip_prefix("/dev/").unwrap_or(name))
}

/// The size of file to make, or `None` if the one in use will do.
fn size_to_make(host: &Host, wanted: Option<Size>) -> Result<Option<Size>> {
    let stat = host.output(&Cmd::new("stat").args(["--format=%s", FILE]))?;
    let present: u64 = stat.stdout.trim().parse().unwrap_or(0);
    if is_active(host, FILE)? {
        if wanted.is_none_or(|size| size.bytes() == present) {
            return Ok(None);
        }
        probe::require_no_guests(host, "replace its swap file")?;
    }
    let room = (probe::free_bytes(host, FILE)? + present).saturating_sub(RESERVE_BYTES);
    let size = wanted.unwrap_or(Size::gib((room / 2 / GIB).max(1)).min(LARGEST_DEFAULT));
    ensure!(
        size.bytes() <= room,
        "{} has room for {}M of swap, not {size}. Free space under /var/lib, lower --swap_size, \
         or name a device after --swap",
        host.name(),
        room / MIB
    );
    Ok(Some(size))
}

fn is_active(host: &Host, path: &str) -> Result<bool> {
    let search = r#"cut -d ' ' -f 1 /proc/swaps | grep -qxF "$(readlink -m "$1")""#;
    host.test(&Cmd::script(search).arg(path))
}

fn provide_area(host: &Host, path: &str, make: Option<Cmd>) -> Result<()> {
    let title = format!("Making swap space in {path}");
    match make {
        Some(make) => ui::step(title, |_| host.run(&make.sudo().deadline(LIMIT)).map(drop))?,
        None => super::already_done(title),
    }
    host.run(&Cmd::script(PERSIST).arg(path).sudo()).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_device_named_twice_may_be_erased() {
        let devices = ["sdb".into(), "/dev/sdc".into()];
        let swap = Swap::new(Some(&devices), None, &["/dev/sdb".into()]).unwrap();
        let expected = [("/dev/sdb", true), ("/dev/sdc", false)].map(|(path, may_erase)| Device {
            path: path.into(),
            may_erase,
        });
        assert_eq!(swap, Some(Swap::Devices(expected.into())));
    }

    #[test]
    fn flags_that_would_be_ignored_are_refused() {
        let (sdb, size) = (["sdb".to_owned()], Some(Size::gib(1)));
        assert!(Swap::new(Some(&[]), None, &sdb).is_err());
        assert!(Swap::new(Some(&sdb), size, &[]).is_err());
        assert!(Swap::new(None, size, &[]).is_err());
    }
}
