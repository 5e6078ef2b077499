//! Swap space, for the guest memory that the host cannot keep.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::Size;
use formats::paths::THIN_SWAP;
use formats::size::{GIB, MIB};

use super::device::{self, Device};
use super::{SetupOptions, Steps, probe, thin};
use crate::error::usage;
use crate::remote::{Cmd, Host, Shell};

const FILE: &str = "/var/lib/0sim/swap";
const LARGEST_DEFAULT: Size = Size::gib(32);
/// Left free for the guest's disk and for results.
const RESERVE_BYTES: u64 = GIB;
const LIMIT: Duration = Duration::from_secs(1800);
/// `nofail` lets the host boot if the area is gone.
const FIELDS: &str = "none swap nofail 0 0";
const THIN_FIELDS: &str = "none swap nofail,discard 0 0";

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

/// Takes the areas out of use and out of `/etc/fstab`.
const RETIRE: &str = r#"
    for area; do
        if grep -q "^$(readlink -m "$area") " /proc/swaps; then swapoff "$area"; fi
        if [ -b "$area" ]; then area="UUID=$(blkid --probe -s UUID -o value "$area" || true)"; fi
        sed -i --follow-symlinks -E "\\|^$area none swap nofail(,discard)? 0 0\$|d" /etc/fstab
    done
"#;

pub fn remove(host: &Host) -> Result<()> {
    let ours = Cmd::new("blkid").args(["--match-token=LABEL=0sim-swap", "--output=device"]);
    let devices = host.output(&ours.sudo())?.stdout;
    retire(host, devices.lines().chain([FILE]))?;
    thin::remove(host)
}

fn retire<'a>(host: &Host, areas: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let retire = Cmd::script(RETIRE).args(areas);
    host.run(&retire.alone().deadline(LIMIT)).map(drop)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Swap {
    File(Option<Size>),
    Devices(Vec<Device>),
    Thin(Device, Option<Size>),
}

impl Swap {
    /// `None` if the step was not asked for.
    pub fn new(steps: &Steps, options: &SetupOptions) -> Result<Option<Self>> {
        let device = |name: &String| Device::new(name, &options.erase);
        let size = options.swap_size;
        Ok(match (steps.swap.as_deref(), &steps.mapper_device, size) {
            (_, Some(name), _) => Some(Self::Thin(device(name), size)),
            (Some([]), ..) => Some(Self::File(size)),
            (.., Some(_)) => {
                return Err(usage(
                    "--swap_size needs --mapper_device, or --swap with no device",
                ));
            }
            (names, ..) => names.map(|names| Self::Devices(names.iter().map(device).collect())),
        })
    }

    pub fn devices(&self) -> &[Device] {
        match self {
            Self::File(_) => &[],
            Self::Devices(devices) => devices,
            Self::Thin(device, _) => std::slice::from_ref(device),
        }
    }

    /// Finds any reason to refuse, without changing the host.
    pub fn check(&self, host: &Host) -> Result<()> {
        if let Self::File(size) = self {
            size_to_make(host, *size)?;
        }
        for device in self.devices() {
            let is_ours = match self {
                Self::Thin(..) => thin::is_on(host, device)?,
                _ => is_active(host, &device.path)?,
            };
            if !is_ours {
                device.check_erasable(host, "swap")?;
            }
        }
        Ok(())
    }

    pub fn provide(&self, host: &Host) -> Result<()> {
        let run = |make: Cmd| host.run(&make.alone().deadline(LIMIT)).map(drop);
        let provide = |path: &str, fields, is_done, make: &dyn Fn() -> Result<()>| {
            super::step_unless(is_done, &format!("Making swap space in {path}"), |_| make())?;
            device::persist(host, path, fields)
        };
        match self {
            Self::File(size) => {
                let size = size_to_make(host, *size)?.map(|size| size.to_string());
                let make = || run(Cmd::script(MAKE_FILE).arg(FILE).args(&size));
                provide(FILE, FIELDS, size.is_none(), &make)
            }
            Self::Devices(devices) => devices.iter().try_for_each(|Device { path, .. }| {
                let make = || run(Cmd::script(MAKE_DEVICE).arg(path));
                provide(path, FIELDS, is_active(host, path)?, &make)
            }),
            Self::Thin(device, size) => {
                let is_done = thin::is_on(host, device)?
                    && is_active(host, THIN_SWAP)?
                    && size.is_none_or(|size| thin_bytes(host).ok() == Some(size.bytes()));
                provide(THIN_SWAP, THIN_FIELDS, is_done, &|| {
                    probe::require_no_guests(host, "replace its swap")?;
                    retire(host, [THIN_SWAP])?;
                    thin::make(host, device, *size)
                })
            }
        }
    }
}

/// As a line of the plan.
impl fmt::Display for Swap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let paths: Vec<_> = self.devices().iter().map(|device| &*device.path).collect();
        match self {
            Self::File(_) => write!(f, "make the swap file {FILE}"),
            Self::Devices(_) => write!(f, "ERASE {} for swap", paths.join(" and ")),
            Self::Thin(..) => write!(f, "install LVM, and ERASE {} for thin swap", paths[0]),
        }
    }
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

fn thin_bytes(host: &Host) -> Result<u64> {
    let size = Cmd::new("blockdev").args(["--getsize64", THIN_SWAP]);
    Ok(host.run(&size.sudo())?.trim().parse()?)
}

fn is_active(host: &Host, path: &str) -> Result<bool> {
    let search = r#"cut -d ' ' -f 1 /proc/swaps | grep -qxF "$(readlink -m "$1")""#;
    host.test(&Cmd::script(search).arg(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_would_be_ignored_is_refused() {
        let options = SetupOptions {
            swap_size: Some(Size::gib(1)),
            ..SetupOptions::default()
        };
        let with = |swap| Steps {
            swap,
            ..Steps::default()
        };
        assert!(Swap::new(&with(Some(Vec::new())), &options).is_ok());
        assert!(Swap::new(&with(Some(vec!["sdb".into()])), &options).is_err());
        assert!(Swap::new(&with(None), &options).is_err());
    }
}
