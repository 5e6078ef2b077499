//! The guest's disk and kernel.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use formats::paths;

use super::files::{self, HostFile};
use super::programs;
use crate::kernel::Kernel;
use crate::remote::{Cmd, Host, Shell};
use crate::ui;
use crate::workstation::debian::Bootstrap;
use crate::workstation::{cache, packages};

/// The agent is the guest's init, so there is no other.
const DEBIAN: Bootstrap = Bootstrap {
    suite: "bookworm",
    variant: "essential",
    packages: &["kmod", "memcached", "procps", "redis-server", "xz-utils"],
    is_users: false,
    before: "",
    after: "echo guest > /etc/hostname
            echo '127.0.0.1 localhost guest' > /etc/hosts
            : > /etc/resolv.conf",
};

const INODES: &str = "262144";

/// Guests write to an overlay that is thrown away, so a journal would only cost time.
fn pack(inodes: &str) -> String {
    format!(
        r#"
    mke2fs -q -t ext4 -O ^has_journal -N {inodes} -E assume_storage_prezeroed=1 -d "$1" root.img 64G
    tar --create --sparse --use-compress-program 'zstd -9 -T0' --file root.tar.zst root.img
    rm root.img
"#
    )
}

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
    /// Its place on a host.
    path: String,
}

impl Disk {
    /// Builds the disk, unless the cache has it.
    pub fn build() -> Result<Self> {
        Self::of(&DEBIAN, &pack(INODES), |_| paths::GUEST_DISK.into())
    }

    /// The same with more of Debian. A host keeps it beside the usual one.
    pub fn with_packages(more: &[String]) -> Result<Self> {
        let more = more.iter().map(String::as_str);
        let packages: BTreeSet<_> = DEBIAN.packages.iter().copied().chain(more).collect();
        let packages = &Vec::from_iter(packages);
        let path = |recipe: &str| format!("{}-{recipe}", paths::GUEST_DISK);
        let debian = Bootstrap {
            packages,
            is_users: true,
            // A resolver's package leaves a link to a file that only its daemon makes.
            after: &format!("rm -f /etc/resolv.conf; {}", DEBIAN.after),
            ..DEBIAN
        };
        let inodes = format!(r#"$(({INODES} + $(find "$1" | wc -l)))"#);
        Self::of(&debian, &pack(&inodes), path)
    }

    fn of(debian: &Bootstrap, pack: &str, path: impl Fn(&str) -> String) -> Result<Self> {
        let recipe = cache::fingerprint([&debian.fingerprint(), pack]);
        let dir = cache::entry("guest-disks", &recipe, |dir| {
            packages::require(&["zstd"])?;
            ui::step("Building the guest's disk", |s| debian.build(dir, pack, s))
        })?;
        let archive = dir.join("root.tar.zst");
        let path = path(&recipe);
        Ok(Self {
            archive,
            recipe,
            path,
        })
    }

    /// Returns its path on the host.
    pub fn install(&self, host: &Host) -> Result<String> {
        const TITLE: &str = "Installing the guest's disk";

        let stamp = format!("{}.recipe", self.path);
        let args = [&self.path, &stamp, &self.recipe];
        let is_current = Cmd::script(r#"[ -e "$1" ] && [ "$(cat "$2")" = "$3" ]"#);
        let receive = Cmd::script(RECEIVE).args(args);
        // Snapshots that released versions saved hold no link to the disk that this may replace.
        programs::install(host)?;
        host.run(&Cmd::new(paths::SUPERVISOR).arg("keep_disks").sudo())?;
        files::unpack(host, TITLE, &self.archive, &is_current.args(args), receive)
            .context("cannot unpack the guest's disk, which needs --host_dep done and 200M free")?;
        Ok(self.path.clone())
    }
}

pub fn install(host: &Host, disk: &Disk, kernel: &Kernel) -> Result<()> {
    let image = HostFile {
        path: paths::GUEST_KERNEL,
        contents: &fs::read(kernel.image())?,
        mode: 0o644,
    };
    files::install(host, &[image])?;
    disk.install(host).map(drop)
}
