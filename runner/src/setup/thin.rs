//! Swap space that is larger than its device. Stock Linux takes a swap slot even for a page that
//! zswap keeps, and a thin volume gives slots that cost nothing until they are written.

use std::time::Duration;

use anyhow::{Context, Result};
use formats::Size;
use formats::paths::THIN_SWAP;

use super::device::Device;
use super::packages::Packages;
use crate::remote::{Cmd, Host, Shell};

pub const PACKAGES: Packages = Packages {
    title: "Installing LVM",
    apt: &["lvm2", "thin-provisioning-tools"],
    dnf: &["lvm2"],
};

/// The default size, which costs the host 2% of its memory in tables.
const TIMES_MEMORY: u64 = 32;
const LIMIT: Duration = Duration::from_secs(1800);

/// A full pool would otherwise stall every writer for a minute. Chunks are smaller than what
/// swap discards at a time, so that the pool gets them back.
const MAKE: &str = r#"
    quiet='backup { backup = 0 archive = 0 }'
    wipefs --all --quiet "$1"
    vgcreate --config "$quiet" 0sim "$1"
    lvcreate --config "$quiet" --yes --type thin-pool --name pool --extents 100%FREE \
        --chunksize 512k --zero n --poolmetadataspare n 0sim
    lvchange --config "$quiet" --errorwhenfull y 0sim/pool
    lvcreate --config "$quiet" --yes --thin --name swap --virtualsize "$2"b 0sim/pool
    mkswap --label 0sim-swap "$3"
    swapon --discard "$3"
"#;
const REMOVE: &str = r#"
    devices=$(vgs --noheadings --options pv_name 0sim) || exit 0
    vgremove --config 'backup { backup = 0 archive = 0 }' --force 0sim
    pvremove $devices
"#;
const HOLDS_POOL: &str = r#"
    vgs --noheadings --options pv_name 0sim | grep -qwF "$(readlink -m "$1")"
"#;

/// Whether `device` is ours already, if only from a setup that was cut off.
pub fn is_on(host: &Host, device: &Device) -> Result<bool> {
    host.test(&Cmd::script(HOLDS_POOL).arg(&device.path).sudo())
}

pub fn make(host: &Host, device: &Device, size: Option<Size>) -> Result<()> {
    let bytes = match size {
        Some(size) => size.bytes(),
        None => TIMES_MEMORY * host.memory_bytes()?,
    };
    remove(host)?;
    let make = Cmd::script(MAKE).args([&device.path, &bytes.to_string(), THIN_SWAP]);
    let made = host.run(&make.alone().deadline(LIMIT)).map(drop);
    made.context("cannot make thin swap; if the kernel lacks dm_thin_pool, run --host_kernel first")
}

/// The volume must be out of use.
pub fn remove(host: &Host) -> Result<()> {
    let remove = Cmd::script(REMOVE).alone().deadline(LIMIT);
    host.run(&remove).map(drop)
}
