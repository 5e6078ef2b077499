//! Debian file systems, fetched through the workstation's own mirrors.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::apt::{self, Apt};
use super::mirror::proxy_settings;
use super::tool::{Tool, command};
use super::{Need, cache, require};
use crate::ui::Step;

/// Leaves documentation out. Given as `--dpkgopt`, that would send each package through Python.
/// A build that fails is thrown away, so dpkg need not wait for the disk either.
const AFTER_EXTRACTION: &str = r#"
    cd "$1"
    for name in doc info locale man; do
        rm -rf "usr/share/$name"/*
        echo "path-exclude=/usr/share/$name/*"
    done > etc/dpkg/dpkg.cfg.d/99mmdebstrap
    echo force-unsafe-io > etc/dpkg/dpkg.cfg.d/unsafe
"#;

/// An ordinary user's mmdebstrap works under other ids, and cannot open the cache's files.
const UNPACK_INPUT: &str = r#"tar --extract --numeric-owner --directory "$1""#;

/// Some packages fail to install without their documentation, or without the manual's folders.
const BEFORE_LAYER: &str = r#"
    cd "$1"
    rm -f etc/dpkg/dpkg.cfg.d/99mmdebstrap
    touch tmp/start
    for section in 1 2 3 4 5 6 7 8; do mkdir -p "usr/share/man/man$section"; done
"#;
/// There are no files if the base has the packages already.
const INSTALL_LAYER: &str = r#"
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG find "$1/var/cache/apt/archives" -name '*.deb' \
        -exec apt-get --yes install -oDPkg::Chroot-Directory="$1" -oDPkg::Options::=--force-unsafe-io {} +
"#;
/// Folders are kept for their owners and modes. What mmdebstrap and apt have put there is not.
const ARCHIVE_CHANGES: &str = r#"
    cd "$1"
    find boot etc home opt srv usr var \( -path etc/apt -o -path 'var/*/apt' -o -path etc/resolv.conf \
        -o -path usr/sbin/policy-rc.d -o -path 'usr/sbin/start-stop-daemon*' \) -prune \
        -o \( -type d -o -cnewer tmp/start \) -print0 |
        tar --create --null --no-recursion --numeric-owner --files-from - --file tmp/layer.tar
"#;

/// A recipe for a root file system.
#[derive(Debug)]
pub struct Bootstrap<'a> {
    pub suite: &'static str,
    /// One of mmdebstrap's package sets.
    pub variant: &'static str,
    pub packages: &'a [&'a str],
    /// Shell run before the packages are installed, with the new root as `$1`.
    pub before: &'static str,
    /// Shell run inside the new root once they are.
    pub after: &'a str,
}

impl Bootstrap<'_> {
    pub fn fingerprint(&self) -> String {
        let texts = [self.suite, self.variant, self.before, self.after];
        cache::fingerprint(texts.iter().chain(self.packages))
    }

    /// Builds the file system, then runs the shell text `pack` in `dir` with it unpacked as `$1`.
    ///
    /// `pack` sees the true owners and modes, through fakeroot, so none of this needs root.
    pub fn build(&self, dir: &Path, pack: &str, step: &Step) -> Result<()> {
        require(&[Need::Disks])?;
        self.mmdebstrap(self.variant, "root.tar", dir, step)?
            .args(["--include", &self.packages.join(",")])
            .args(["--setup-hook", r#"sh -euc "$BEFORE" sh "$1""#])
            .args(["--extract-hook", AFTER_EXTRACTION])
            .args(["--customize-hook", r#"chroot "$1" sh -euc "$AFTER""#])
            .args([
                "--customize-hook",
                r#"rm -f "$1"/etc/apt/apt.conf.d/99mmdebstrap "$1"/etc/dpkg/dpkg.cfg.d/unsafe"#,
            ])
            .envs([("BEFORE", self.before), ("AFTER", self.after)])
            .run_logged(&log(&self.fingerprint())?, step)?;
        unpack_and(pack, dir, step)
    }

    /// Does as [`Bootstrap::build`], but with only what `packages` add to `base`, which is an
    /// archive of this file system.
    pub fn build_layer(
        &self,
        base: &Path,
        packages: &[&str],
        dir: &Path,
        pack: &str,
        step: &Step,
    ) -> Result<()> {
        require(&[Need::Disks])?;
        let mut tar = command("tar");
        tar.args(["--extract", "--to-stdout", "--occurrence", "--file"]);
        let status = tar.arg(base).arg("./var/lib/dpkg/status").run()?;
        let apt = Apt::new(self.suite, &status, step)?;
        let debs = apt.download_named(self.suite, packages, step)?;
        let add_debs = format!(
            "sync-in {} /{}",
            shlex::try_quote(&debs.to_string_lossy())?,
            apt::ARCHIVES
        );
        self.over(File::open(base)?, &apt, "custom", "/dev/null", dir)?
            .args(["--setup-hook", &add_debs])
            .args(["--setup-hook", BEFORE_LAYER])
            .args(["--customize-hook", INSTALL_LAYER])
            .args(["--customize-hook", ARCHIVE_CHANGES])
            .args(["--customize-hook", "download /tmp/layer.tar root.tar"])
            .arg("--skip=cleanup")
            .run_logged(&log(&cache::fingerprint(packages))?, step)?;
        unpack_and(pack, dir, step)
    }

    /// Starts from the cache's lists, and from the packages that every file system has. It
    /// downloads the rest, and checks them against those lists.
    fn mmdebstrap(&self, variant: &str, target: &str, dir: &Path, step: &Step) -> Result<Command> {
        let apt = Apt::new(self.suite, "", step)?;
        let essential = apt.download_once(&["?essential"], step)?;
        let mut start = tar::Builder::new(tempfile::tempfile()?);
        start.mode(tar::HeaderMode::Deterministic);
        start.append_dir_all(apt::LISTS, apt.path(apt::LISTS))?;
        start.append_dir_all(apt::ARCHIVES, essential)?;
        let mut start = start.into_inner()?;
        start.rewind()?;
        self.over(start, &apt, variant, target, dir)
    }

    /// An mmdebstrap that begins by unpacking `archive`. It needs no keys, as it fetches no lists.
    fn over(
        &self,
        archive: File,
        apt: &Apt,
        variant: &str,
        target: &str,
        dir: &Path,
    ) -> Result<Command> {
        let mut mmdebstrap = command("mmdebstrap");
        mmdebstrap
            .args(["--verbose", "--architectures=amd64", "--variant", variant])
            .args(["--skip=update", "--skip=check/signed-by"])
            .args(["--setup-hook", UNPACK_INPUT])
            .args(proxy_settings()?.lines().map(|l| format!("--aptopt={l}")))
            .args([self.suite, target])
            .args(apt.sources())
            .stdin(archive)
            .current_dir(dir);
        Ok(mmdebstrap)
    }
}

fn log(key: &str) -> Result<PathBuf> {
    Ok(cache::shelf("logs")?.join(format!("disk-{key}.log")))
}

fn unpack_and(pack: &str, dir: &Path, step: &Step) -> Result<()> {
    let script = r#"
        mkdir root
        tar --extract --numeric-owner --exclude './dev/*' --file root.tar --directory root
        sh -euc "$1" sh root
        rm -rf root root.tar
    "#;
    step.status("making the disk image");
    let mut fakeroot = command("fakeroot");
    fakeroot.args(["sh", "-euc", script, "sh", pack]);
    fakeroot.current_dir(dir).run().map(drop)
}
