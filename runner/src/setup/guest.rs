//! The guest's disk, the layers over it, and the kernels that setup gives it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use formats::job::OwnKernel;
use formats::paths;

use super::{files, programs};
use crate::kernel::{GuestKernel, debian};
use crate::remote::{Cmd, Host, Shell};
use crate::ui;
use crate::workstation::bundle::{Bundle, MAIN, MAKE_IMAGE};
use crate::workstation::cache;
use crate::workstation::debian::Bootstrap;

/// The agent is the guest's init, so there is no other.
const DEBIAN: Bootstrap = Bootstrap {
    suite: "bookworm",
    variant: "essential",
    packages: &[
        "kmod",
        "less",
        "memcached",
        "mount",
        "nano",
        "numactl",
        "procps",
        "redis-server",
        "strace",
        "vim-tiny",
        "xz-utils",
    ],
    before: "",
    // The sysctl is one that systemd brings.
    after: "echo guest > /etc/hostname
            echo '127.0.0.1 localhost guest' > /etc/hosts
            echo 'kernel.pid_max = 4194304' > /usr/lib/sysctl.d/50-pid-max.conf
            : > /etc/resolv.conf",
};

/// What layers are built on. It stays on the workstation.
const BASE_ARCHIVE: &str = "base.tar";

/// Replaces `$1` and its companions, then records their recipe `$3` in `$2`.
const RECEIVE: &str = r#"
    mkdir -p "${1%/*}"
    new=$(mktemp -d "$1.XXXXXX")
    trap 'rm -rf "$new"' EXIT
    tar --extract --zstd --no-same-owner --directory "$new"
    chmod 644 "$new"/*
    sync "$new"/*
    rm -f "$2"
    for part in "$new"/*; do mv "$part" "$1${part#"$new"/file}"; done
    echo "$3" > "$2"
"#;

/// Builds the disk, unless the cache has it.
pub fn disk() -> Result<Bundle> {
    // Guests write to an overlay that is thrown away, so a journal would only cost time.
    let pack = format!(
        r#"mke2fs -q -t ext4 -O ^has_journal -N 262144 -E assume_storage_prezeroed=1 -d "$1" {MAIN} 64G
        tar --create --numeric-owner --file {BASE_ARCHIVE} --directory "$1" ."#
    );
    let recipe = cache::fingerprint([&DEBIAN.fingerprint(), &pack]);
    Bundle::cached("guest-disks", &recipe, |dir| {
        ui::step("Building the guest's disk", |step| {
            DEBIAN.build(dir, &pack, step)
        })?;
        Ok(recipe.clone())
    })
}

/// What `packages` add to `disk`.
pub fn layer(disk: &Bundle, packages: &[String]) -> Result<Bundle> {
    let packages: BTreeSet<_> = packages.iter().map(String::as_str).collect();
    let packages: Vec<_> = packages.into_iter().collect();
    let pack = format!(
        r#"find "$1" -mindepth 1 -maxdepth 1 -empty -delete; set -- "$1" {MAIN}; {MAKE_IMAGE}"#
    );
    let recipe = cache::fingerprint([&disk.recipe, &pack, &packages.join(" ")]);
    Bundle::cached("guest-disks", &recipe, |dir| {
        ui::step("Building a layer of packages", |step| {
            DEBIAN.build_layer(&disk.dir.join(BASE_ARCHIVE), &packages, dir, &pack, step)
        })?;
        Ok(recipe.clone())
    })
}

fn is_installed(host: &Host, bundle: &Bundle, path: &str) -> Result<bool> {
    let args = [path, &paths::recipe_of(path), &bundle.recipe];
    host.test(&Cmd::script(r#"[ -e "$1" ] && [ "$(cat "$2")" = "$3" ]"#).args(args))
}

/// Puts `bundle` at `path`, unless the host has it there already.
fn install_bundle(host: &Host, what: &str, bundle: &Bundle, path: &str) -> Result<()> {
    if is_installed(host, bundle, path)? {
        return Ok(());
    }
    send(host, what, bundle, path)
}

fn send(host: &Host, what: &str, bundle: &Bundle, path: &str) -> Result<()> {
    let receive = Cmd::script(RECEIVE).args([path, &paths::recipe_of(path), &bundle.recipe]);
    ui::step(format_args!("Installing {what}"), |_| {
        files::feed(host, &bundle.archive(), receive)
    })
    .with_context(|| format!("cannot unpack {what}, which needs --host_dep done and 300M free"))
}

/// Returns whether the host lacked it.
pub fn install_disk(host: &Host, disk: &Bundle) -> Result<bool> {
    if is_installed(host, disk, paths::GUEST_DISK)? {
        return Ok(false);
    }
    // Snapshots that released versions saved hold no link to the disk that this may replace.
    programs::install(host)?;
    host.run(&Cmd::new(paths::SUPERVISOR).arg("keep_disks").sudo())?;
    send(host, "the guest's disk", disk, paths::GUEST_DISK).map(|()| true)
}

/// Returns its path on the host, which keeps it.
pub fn install_layer(host: &Host, layer: &Bundle) -> Result<String> {
    let path = format!("{}/guest/layer-{}", paths::ROOT, layer.recipe);
    install_bundle(host, "a layer of packages", layer, &path).map(|()| path)
}

pub fn install_kernel(host: &Host, kernel: &GuestKernel, path: &str) -> Result<()> {
    install_bundle(
        host,
        &format!("the guest kernel {}", kernel.release()),
        &kernel.0,
        path,
    )
}

/// All that `setup00000` gives a host's guests.
pub struct Basics {
    disk: Bundle,
    default_kernel: GuestKernel,
}

impl Basics {
    pub fn build() -> Result<Self> {
        Ok(Self {
            disk: disk()?,
            default_kernel: debian::fetch(debian::STABLE)?,
        })
    }

    /// Without `own_kernel`, the first run that needs it builds it.
    pub fn install(&self, host: &Host, own_kernel: Option<&GuestKernel>) -> Result<()> {
        if !install_disk(host, &self.disk)? {
            super::already_done("Installing the guest's disk");
        }
        install_kernel(host, &self.default_kernel, paths::GUEST_KERNEL)?;
        let path = paths::guest_kernel(OwnKernel::Plain.name());
        match own_kernel {
            Some(kernel) => install_kernel(host, kernel, &path),
            // It may have been built from older patches.
            None => host
                .run(&Cmd::new("rm").args(["-f", &path]).sudo())
                .map(drop),
        }
    }
}
