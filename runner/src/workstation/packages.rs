//! The workstation's package manager: what to tell it, and on Debian and Ubuntu, running it.

use std::fs;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::cache;
use super::tool::{Tool, command};
use crate::ui;

/// Programs whose package has another name, in the order of [`Manager`]. An empty name means that
/// the system's own repositories have none.
#[rustfmt::skip]
const PACKAGES: [(&str, [&str; 4]); 12] = [
    ("apt-get",            ["apt", "apt", "apt", ""]),
    ("bwrap",              ["bubblewrap"; 4]),
    ("depmod",             ["kmod"; 4]),
    ("dpkg-deb",           ["dpkg"; 4]),
    ("gpg",                ["gpg", "gnupg2", "gnupg", "gpg2"]),
    ("mke2fs",             ["e2fsprogs"; 4]),
    ("mmdebstrap",         ["mmdebstrap", "mmdebstrap", "", ""]),
    ("newuidmap",          ["uidmap", "shadow-utils", "shadow", "shadow"]),
    ("qemu-img",           ["qemu-utils", "qemu-img", "qemu-img", "qemu-tools"]),
    ("qemu-system-x86_64", ["qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86", "qemu-x86"]),
    ("ssh-keygen",         ["openssh-client", "openssh-clients", "openssh", "openssh-clients"]),
    ("xz",                 ["xz-utils", "xz", "xz", "xz"]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Manager {
    Apt,
    Dnf,
    Pacman,
    Zypper,
}

impl Manager {
    /// The programs on PATH would not tell, since mmdebstrap brings apt to any system.
    pub fn of_workstation() -> Option<Self> {
        Self::of(&fs::read_to_string("/etc/os-release").ok()?)
    }

    fn of(os_release: &str) -> Option<Self> {
        let ids = (os_release.lines())
            .filter_map(|it| it.strip_prefix("ID=").or(it.strip_prefix("ID_LIKE=")));
        ids.flat_map(|ids| ids.split(['"', '\'', ' ']))
            .find_map(|id| match id {
                "debian" | "ubuntu" => Some(Self::Apt),
                "fedora" | "rhel" => Some(Self::Dnf),
                "arch" => Some(Self::Pacman),
                "suse" | "opensuse" => Some(Self::Zypper),
                _ => None,
            })
    }

    /// The packages that have `programs`, and the programs that no package has.
    pub fn packages_of<'a>(self, programs: &[&'a str]) -> (Vec<&'a str>, Vec<&'a str>) {
        let package = |&program: &&'a str| match PACKAGES.iter().find(|it| it.0 == program) {
            Some((_, names)) if names[self as usize].is_empty() => Err(program),
            Some((_, names)) => Ok(names[self as usize]),
            None => Ok(program),
        };
        programs.iter().map(package).partition_result()
    }

    /// How to get `programs`.
    pub fn advice(self, programs: &[&str]) -> String {
        let (packages, others) = self.packages_of(programs);
        let place = if self == Self::Pacman {
            "the AUR"
        } else {
            "source"
        };
        let steps = [
            (!packages.is_empty()).then(|| format!("run `{}`", self.command(&packages))),
            (!others.is_empty()).then(|| format!("install {} from {place}", others.join(" and "))),
        ];
        steps.iter().flatten().join(", and ")
    }

    fn command(self, packages: &[&str]) -> String {
        let install = match self {
            Self::Apt => "apt-get install --no-install-recommends",
            Self::Dnf => "dnf install",
            Self::Pacman => "pacman -S --needed",
            Self::Zypper => "zypper install",
        };
        format!("sudo {install} {}", packages.join(" "))
    }
}

/// Makes sure that these Debian packages are installed. On other systems it is left to each
/// missing program to say so.
pub fn require(packages: &[&str]) -> Result<()> {
    if Manager::of_workstation() != Some(Manager::Apt) {
        return Ok(());
    }
    let known = command("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .run()?;
    let mut missing = packages.to_vec();
    for line in known.lines() {
        missing.retain(|&package| line.strip_suffix(" installed") != Some(package));
    }
    ensure!(
        missing.is_empty() || offer(&missing)?,
        "this machine lacks packages; run `{}`",
        Manager::Apt.command(&missing)
    );
    Ok(())
}

/// Installs Debian packages if the user agrees, or with no terminal, if that needs no password.
/// Returns whether it did.
pub(super) fn offer(missing: &[&str]) -> Result<bool> {
    let list = missing.join(" ");
    let is_root = rustix::process::geteuid().is_root();
    let may_install = match ui::confirm(format_args!("This machine needs {list}. Install?"))? {
        // Any password is asked for now, before a progress bar covers the prompt.
        Some(agreed) => agreed && (is_root || command("sudo").arg("-v").run().is_ok()),
        None => is_root || command("sudo").args(["-n", "true"]).run().is_ok(),
    };
    if !may_install {
        return Ok(false);
    }

    let apt_get = || {
        let mut apt_get = command(if is_root { "env" } else { "sudo" });
        apt_get.args((!is_root).then_some(["-n", "env"]).into_iter().flatten());
        apt_get.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes"]);
        apt_get.args(["-o", "DPkg::Lock::Timeout=600"]);
        apt_get
    };
    let log = cache::shelf("logs")?.join("apt.log");
    // apt waits for dpkg's lock, but not for its own.
    let _lock = cache::lock(&log)?;
    ui::step(format_args!("Installing {list}"), |step| {
        // An unrelated repository may be broken while the ones that matter are not.
        if let Err(error) = apt_get().arg("update").run_logged(&log, step) {
            ui::warn(format_args!("{error:#}"));
        }
        apt_get()
            .args(["install", "--no-install-recommends"])
            .args(missing)
            .run_logged(&log, step)
    })?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_is_advised_in_its_own_terms() {
        for (os_release, advice) in [
            (
                "ID=linuxmint\nID_LIKE=\"ubuntu debian\"",
                "run `sudo apt-get install --no-install-recommends mmdebstrap uidmap zstd`",
            ),
            (
                "VERSION_ID=42\nID=fedora",
                "run `sudo dnf install mmdebstrap shadow-utils zstd`",
            ),
            (
                "ID=arch",
                "run `sudo pacman -S --needed shadow zstd`, and install mmdebstrap from the AUR",
            ),
            (
                "ID=\"opensuse-tumbleweed\"\nID_LIKE=\"opensuse suse\"",
                "run `sudo zypper install shadow zstd`, and install mmdebstrap from source",
            ),
        ] {
            let manager = Manager::of(os_release).unwrap();
            assert_eq!(manager.advice(&["mmdebstrap", "newuidmap", "zstd"]), advice);
        }
    }
}
