//! A Debian root in which kernels and modules are built, so that the workstation's own compiler
//! and libraries play no part.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::apt::Apt;
use super::tool::{Tool, command, script};
use super::{Need, cache, require};
use crate::ui;

const PACKAGES: &[&str] = &[
    "base-files",
    "bash",
    "bc",
    "bison",
    "coreutils",
    "dash",
    "diffutils",
    "findutils",
    "flex",
    "gcc",
    "grep",
    "gzip",
    "libc6-dev",
    "libelf-dev",
    "libssl-dev",
    "make",
    "mawk",
    "pahole",
    "perl",
    "pkgconf",
    "sed",
    "tar",
    "xz-utils",
    "zstd",
];

/// No package's scripts are run, so this makes the two links that they would and Kbuild needs.
const UNPACK: &str = r#"
    for deb in "$1"/*.deb; do dpkg-deb --extract "$deb" .; done
    ln -s mawk usr/bin/awk
    ln -s gcc usr/bin/cc
    rm -rf usr/share/doc usr/share/locale usr/share/man
"#;

pub struct Toolchain {
    root: PathBuf,
}

impl Toolchain {
    /// The compiler that Debian's `suite` builds its own kernel with.
    pub fn of(suite: &str) -> Result<Self> {
        require(&[Need::Kernels])?;
        let key = cache::fingerprint([UNPACK].iter().chain(PACKAGES));
        let root = cache::entry("toolchains", &format!("{suite}-{key}"), |dir| {
            ui::step(format_args!("Fetching the compiler of {suite}"), |step| {
                let apt = Apt::new(suite, "", step)?;
                let debs = apt.download(PACKAGES, step)?;
                script(UNPACK).arg(debs).current_dir(dir).run().map(drop)
            })
        })?;
        Ok(Self { root })
    }

    /// Runs `program` in the root. Of the workstation's files it sees only those in `folders`,
    /// under their usual paths, and it starts in the first.
    pub fn command(&self, folders: &[&Path], program: &str) -> Command {
        let mut bwrap = command("bwrap");
        for top in ["bin", "etc", "lib", "lib64", "sbin", "usr"] {
            bwrap.arg("--ro-bind").arg(self.root.join(top));
            bwrap.arg(Path::new("/").join(top));
        }
        bwrap.args(["--dev", "/dev", "--bind", "/proc", "/proc"]);
        bwrap.args(["--tmpfs", "/tmp", "--unsetenv", "TMPDIR"]);
        for folder in folders {
            bwrap.arg("--bind").args([folder, folder]);
        }
        bwrap.arg("--chdir").arg(folders[0]);
        bwrap.args([
            "--setenv",
            "PATH",
            "/usr/bin:/bin",
            "--setenv",
            "LC_ALL",
            "C",
        ]);
        bwrap.args(["--die-with-parent", program]);
        bwrap
    }

    /// `make`, with a job for each processor.
    pub fn make(&self, folders: &[&Path]) -> Command {
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
        let mut make = self.command(folders, "make");
        make.arg(format!("-j{jobs}"));
        make
    }
}
