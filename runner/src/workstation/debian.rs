//! Debian file systems, fetched through the workstation's own mirrors.

use std::path::Path;

use anyhow::Result;

use super::apt::{Apt, proxy_settings, sources};
use super::tool::{Tool, command};
use super::{cache, packages};
use crate::ui::Step;

const DOCUMENTATION: [&str; 4] = ["doc", "info", "locale", "man"];

/// A recipe for a root file system.
#[derive(Debug)]
pub struct Bootstrap<'a> {
    pub suite: &'static str,
    /// One of mmdebstrap's package sets.
    pub variant: &'static str,
    pub packages: &'a [&'a str],
    /// The user chose the packages. Their names are then checked first, and manuals and
    /// translations are kept, since some packages fail to install without those folders.
    pub is_users: bool,
    /// Shell run before the packages are installed, with the new root as `$1`.
    pub before: &'static str,
    /// Shell run inside the new root once they are.
    pub after: &'a str,
}

impl Bootstrap<'_> {
    pub fn fingerprint(&self) -> String {
        let texts = [self.suite, self.variant, self.before, self.after];
        let whole = self.is_users.then_some(&"with documentation");
        cache::fingerprint(texts.iter().chain(self.packages).chain(whole))
    }

    /// Builds the file system, then runs the shell text `pack` in `dir` with it unpacked as `$1`.
    ///
    /// `pack` sees the true owners and modes, through fakeroot, so none of this needs root.
    pub fn build(&self, dir: &Path, pack: &str, step: &Step) -> Result<()> {
        if self.is_users {
            // mmdebstrap would find a wrong name only after it has installed all the rest.
            Apt::new(self.suite, "", step)?.check(self.packages)?;
        }
        packages::require(&["e2fsprogs", "fakeroot", "mmdebstrap", "uidmap"])?;
        let log = cache::shelf("logs")?.join(format!("disk-{}.log", self.fingerprint()));
        let left_out = DOCUMENTATION.iter().filter(|_| !self.is_users);
        let exclude = |name| format!("--dpkgopt=path-exclude=/usr/share/{name}/*");

        command("mmdebstrap")
            .args([
                "--verbose",
                "--architectures=amd64",
                "--variant",
                self.variant,
            ])
            .args(["--include", &self.packages.join(",")])
            .args(left_out.map(exclude))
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
