//! The guest's disk and kernel.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use formats::paths;

use super::files::{self, HostFile};
use crate::kernel::Kernel;
use crate::remote::{Cmd, Host};
use crate::ui;
use crate::workstation::debian::Bootstrap;
use crate::workstation::{cache, packages};

/// The agent is the guest's init, so there is no other.
const DEBIAN: Bootstrap = Bootstrap {
    variant: "essential",
    packages: &["memcached", "procps", "redis-server"],
    before: "",
    after: "echo guest > /etc/hostname
            echo '127.0.0.1 localhost guest' > /etc/hosts
            : > /etc/resolv.conf",
};

/// Guests write to an overlay that is thrown away, so a journal would only cost time.
const PACK: &str = r#"
    mke2fs -q -t ext4 -O ^has_journal -N 65536 -E assume_storage_prezeroed=1 -d "$1" root.img 4G
    tar --create --sparse --use-compress-program 'zstd -9 -T0' --file root.tar.zst root.img
    rm root.img
"#;

/// Replaces the disk `$1`, then records its recipe `$3` in `$2`.
const RECEIVE: &str = r#"
    rm -rf "$1.new"
    mkdir -p "$1.new"
    tar --extract --zstd --no-same-owner --directory "$1.new"
    chmod 644 "$1.new/root.img"
    sync "$1.new/root.img"
    mv "$1.new/root.img" "$1"
    rmdir "$1.new"
    echo "$3" > "$2"
"#;

pub struct Disk {
    archive: PathBuf,
    recipe: String,
}

impl Disk {
    /// Builds the disk, unless the cache has it.
    pub fn build() -> Result<Self> {
        let recipe = cache::fingerprint([&DEBIAN.fingerprint(), PACK]);
        let dir = cache::entry("guest-disks", &recipe, |dir| {
            packages::require(&["zstd"])?;
            ui::step("Building the guest's disk", |s| DEBIAN.build(dir, PACK, s))
        })?;
        let archive = dir.join("root.tar.zst");
        Ok(Self { archive, recipe })
    }
}

pub fn install(host: &Host, disk: &Disk, kernel: &Kernel) -> Result<()> {
    const TITLE: &str = "Installing the guest's disk";

    let image = HostFile {
        path: paths::GUEST_KERNEL,
        contents: &fs::read(kernel.image())?,
        mode: 0o644,
    };
    files::install(host, &[image])?;

    let stamp = format!("{}.recipe", paths::GUEST_DISK);
    let args = [paths::GUEST_DISK, &stamp, &disk.recipe];
    let is_current = Cmd::script(r#"[ -e "$1" ] && [ "$(cat "$2")" = "$3" ]"#);
    let receive = Cmd::script(RECEIVE).args(args);
    files::unpack(host, TITLE, &disk.archive, &is_current.args(args), receive)
        .context("cannot unpack the guest's disk, which needs --host_dep done and 200M free")
}
