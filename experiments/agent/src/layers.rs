//! The read-only disks that add to the root disk: the kernel's modules, and layers of packages.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use formats::job::{LAYER_SERIAL, MODULES_SERIAL};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};

use crate::{boot, devices};

const MODULES: &str = "/lib/modules";
/// On the root disk, since overlayfs keeps here what is written over a layer.
const STATE: &str = "/.layers";

pub fn mount_modules() -> Result<()> {
    let Some(dir) = mount_disk(MODULES_SERIAL)? else {
        return Ok(());
    };
    let release = rustix::system::uname()
        .release()
        .to_string_lossy()
        .into_owned();
    let home = Path::new(MODULES).join(&release);
    fs::create_dir_all(&home)?;
    // Links show through the layers, even one with the kernel's headers, where a mount would not.
    for entry in fs::read_dir(&dir)? {
        let entry = entry?;
        symlink(entry.path(), home.join(entry.file_name()))?;
    }
    Ok(symlink(
        format!("{dir}/config"),
        format!("/boot/config-{release}"),
    )?)
}

/// Covers only the top folders that the layers have, so that /root and /tmp stay plain ext4.
pub fn mount_packages() -> Result<()> {
    let mut layers_of: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for index in 0.. {
        let Some(layer) = mount_disk(&format!("{LAYER_SERIAL}{index}"))? else {
            break;
        };
        for entry in fs::read_dir(&layer)? {
            let top = format!("/{}", entry?.file_name().display());
            layers_of
                .entry(top.clone())
                .or_default()
                .push(layer.clone() + &top);
        }
    }
    layers_of.remove("/lost+found");
    layers_of.iter().try_for_each(|(top, layers)| {
        cover(top, layers).with_context(|| format!("cannot lay the packages over {top}"))
    })
}

fn cover(top: &str, layers: &[String]) -> Result<()> {
    let [upper, work] = ["upper", "work"].map(|name| format!("{STATE}/{name}{top}"));
    [top, &upper, &work]
        .into_iter()
        .try_for_each(fs::create_dir_all)?;
    let lower = layers.join(":");
    let options = format!("lowerdir={lower}:{top},upperdir={upper},workdir={work},redirect_dir=on");
    match mount(
        "overlay",
        top,
        "overlay",
        MountFlags::NOATIME,
        &*CString::new(options)?,
    ) {
        // A user's own image need not have overlayfs.
        Err(Errno::NODEV) => layers
            .iter()
            .rev()
            .try_for_each(|layer| boot::run(&["cp", "-aT", "--remove-destination", layer, top])),
        mounted => Ok(mounted?),
    }
}

/// Returns where the disk is mounted, if the host has attached it.
fn mount_disk(serial: &str) -> Result<Option<String>> {
    let Some(disk) = devices::disk(serial) else {
        return Ok(None);
    };
    let dir = format!("{STATE}/{serial}");
    fs::create_dir_all(&dir)?;
    mount(disk, &dir, "ext4", MountFlags::RDONLY, None)
        .with_context(|| format!("cannot mount the disk {serial}"))?;
    Ok(Some(dir))
}
