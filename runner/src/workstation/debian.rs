//! Debian file systems and packages, fetched through the workstation's own mirrors.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::tool::{Tool, command};
use super::{cache, packages};
use crate::ui::Step;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const KEYRING_PACKAGE: &str = "debian-archive-keyring";
const UNREAD_FILES: [&str; 4] = ["doc", "info", "locale", "man"];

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
        let tools = ["e2fsprogs", "fakeroot", "mmdebstrap", "uidmap"];
        packages::require(&[&tools[..], &[KEYRING_PACKAGE]].concat())?;
        let log = dir.join("build.log");
        let unread = UNREAD_FILES.map(|name| format!("--dpkgopt=path-exclude=/usr/share/{name}/*"));

        command("mmdebstrap")
            .args([
                "--verbose",
                "--architectures=amd64",
                "--variant",
                self.variant,
            ])
            .args(["--include", &self.packages.join(",")])
            .args(unread)
            .args(proxy_settings()?.lines().map(|l| format!("--aptopt={l}")))
            .args(["--setup-hook", r#"sh -euc "$BEFORE" sh "$1""#])
            .args(["--customize-hook", r#"chroot "$1" sh -euc "$AFTER""#])
            .args([
                "--customize-hook",
                r#"rm -f "$1"/etc/apt/apt.conf.d/99mmdebstrap"#,
            ])
            .envs([("BEFORE", self.before), ("AFTER", self.after)])
            .args([self.suite, "root.tar"])
            .args(sources(self.suite)?)
            .current_dir(dir)
            .run_logged(&log, step)?;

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
}

/// Downloads into `dir` what another Debian machine lacks in order to install `wanted`, and
/// returns the folder of `.deb` files. `status` is that machine's `/var/lib/dpkg/status`.
pub fn download(
    suite: &str,
    status: &str,
    wanted: &[&str],
    dir: &Path,
    step: &Step,
) -> Result<PathBuf> {
    packages::require(&[KEYRING_PACKAGE])?;
    for folder in [
        "etc/apt/apt.conf.d",
        "etc/apt/preferences.d",
        "var/cache/apt/archives/partial",
        "var/lib/apt/lists/partial",
    ] {
        fs::create_dir_all(dir.join(folder))?;
    }
    fs::write(dir.join("status"), status)?;
    fs::write(dir.join("etc/apt/sources.list"), sources(suite)?.join("\n"))?;
    let settings = format!(
        r#"Dir "{root}"; Dir::State::status "{root}/status";
        APT::Architecture "amd64"; APT::Architectures "amd64";
        APT::Install-Recommends "false"; Acquire::Languages "none";
        {proxy}"#,
        root = dir.display(),
        proxy = proxy_settings()?
    );
    fs::write(dir.join("apt.conf"), settings)?;

    let install = [&["install", "--yes", "--download-only"], wanted].concat();
    for args in [&["update", "--error-on=any"][..], &install] {
        command("apt-get")
            .env("APT_CONFIG", dir.join("apt.conf"))
            .args(args)
            .run_logged(&cache::shelf("logs")?.join("download.log"), step)?;
    }
    Ok(dir.join("var/cache/apt/archives"))
}

/// Lines of `sources.list` for `suite` and its security updates.
fn sources(suite: &str) -> Result<[String; 2]> {
    let known = command("apt-get")
        .args(["indextargets", "--format", "$(LABEL) $(REPO_URI)"])
        .run()
        .context("fetching Debian's packages needs apt on this machine")?;
    let line = |label: &str, default, suite: &str| {
        let mirror = known.lines().find_map(|line| line.strip_prefix(label));
        let mirror = mirror.unwrap_or(default);
        format!("deb [signed-by={KEYRING}] {mirror} {suite} main")
    };
    Ok([
        line("Debian ", "http://deb.debian.org/debian", suite),
        line(
            "Debian-Security ",
            "http://deb.debian.org/debian-security",
            &format!("{suite}-security"),
        ),
    ])
}

fn proxy_settings() -> Result<String> {
    let dump = ["dump", "--no-empty", "Acquire::http", "Acquire::https"];
    command("apt-config").args(dump).run()
}
