//! Debian's own kernels, by name.

use std::cmp::Ordering;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use deb_version::compare_versions;

use super::guest::{self, GuestKernel};
use crate::error::usage;
use crate::ui::{self, Step};
use crate::workstation::apt::{self, Apt, Package};
use crate::workstation::cache;
use crate::workstation::tool::{Tool, script};

pub const PREFIX: &str = "debian:";
/// The newest kernel of Debian's current release.
pub const STABLE: &str = "stable";
const LATEST: &str = "latest";

/// The first two are those of [`STABLE`].
const SUITES: [&str; 11] = [
    "stable",
    "stable-security",
    "stable-backports",
    "oldstable",
    "oldstable-security",
    "oldstable-backports",
    "testing",
    "unstable",
    "experimental",
    // Labs get their kernels under these names, and a mirror's aliases can lag behind them.
    "bookworm-security",
    "trixie-security",
];
/// It manages memory as the generic flavour does, and has a third of the drivers.
const FLAVOUR: &str = "-cloud-amd64";
/// How long a name such as `latest` goes on meaning the kernel that it last did.
const NAME_LIFE: Duration = Duration::from_secs(24 * 3600);

/// `name` is what follows [`PREFIX`].
pub fn fetch(name: &str) -> Result<GuestKernel> {
    let names = cache::shelf("debian-kernel-names")?;
    let memo = names.join(name);
    let lock = cache::lock(&memo)?;
    let mut archive = None;
    let release = match fs::read_to_string(&memo) {
        Ok(release) if release == name || cache::is_younger(&memo, NAME_LIFE) => release,
        _ => {
            let title = format_args!("Looking for the kernel {PREFIX}{name}");
            let look = |step: &Step| archive.insert(Archive::open(name, step)?).image(name);
            let release = ui::step(title, look)?.release().to_owned();
            fs::write(memo, &release)?;
            // Debian drops old releases from its archive, but the cache may keep them.
            fs::write(names.join(&release), &release)?;
            release
        }
    };
    drop(lock);
    GuestKernel::cached(&release, |root| {
        ui::step(format_args!("Fetching Debian's {release}"), |step| {
            let archive = archive.map_or_else(|| Archive::open(name, step), Ok)?;
            unpack(&archive.0, &archive.image(&release)?.parts(), root, step)
        })
    })
}

/// Whether `uname -r` is that of one of Debian's kernels.
pub fn is_release(release: &str) -> bool {
    release.ends_with("-amd64")
}

/// Returns the `vmlinux` of a release, with its debugging symbols.
pub fn symbols(release: &str) -> Result<PathBuf> {
    ensure!(
        is_release(release),
        usage(format_args!(
            "--symbols is for Debian's kernels, and {release} is not one; leave it out"
        ))
    );
    let dir = cache::entry("debian-symbols", release, |dir| {
        ui::step(format_args!("Fetching the symbols of {release}"), |step| {
            let archive = Archive::open(release, step)?;
            let name = format!("linux-image-{release}-dbg");
            let Some(Package { version, .. }) = archive.0.versions_of(&name).pop() else {
                return Err(usage(format_args!(
                    "Debian has no {name}, since it keeps symbols only for its newest kernels; \
                     choose one of those, as with --kernel {PREFIX}{STABLE}"
                )));
            };
            archive.0.fetch(&[format!("{name}={version}")], dir, step)?;
            let extract = r"dpkg-deb --fsys-tarfile *.deb |
                tar --extract --wildcards --occurrence --transform 's,.*,vmlinux,' '*/boot/vmlinux-*'
                rm *.deb";
            script(extract).current_dir(dir).run().map(drop)
        })
    })?;
    Ok(dir.join("vmlinux"))
}

pub(super) struct Archive(pub Apt);

impl Archive {
    /// Has the lists that could hold the kernel `name`.
    pub fn open(name: &str, step: &Step) -> Result<Self> {
        let suites = if name == STABLE {
            &SUITES[..2]
        } else {
            &SUITES
        };
        // A mirror that lags is no danger to a throw-away guest. Signatures are still checked.
        let apt = Apt::offline(&apt::sources(suites, "check-valid-until=no")?, "")?;
        if let Err(error) = apt.update(step) {
            if apt.search("^linux-perf$").is_err() {
                return Err(error.context("cannot reach Debian's archive"));
            }
            ui::warn(format_args!(
                "some of Debian's lists are old or missing: {error:#}"
            ));
        }
        Ok(Self(apt))
    }

    fn image(&self, name: &str) -> Result<Image> {
        choose(name, self.0.search("^linux-image-[0-9].*-amd64$")?)
    }
}

/// Downloads `packages`, each as `NAME=VERSION`, and puts their files under `root`.
pub(super) fn unpack(apt: &Apt, packages: &[String], root: &Path, step: &Step) -> Result<()> {
    let downloads = tempfile::tempdir()?;
    apt.fetch(packages, downloads.path(), step)?;
    guest::unpack(&apt::debs_in(downloads.path())?, root)
}

/// Linux's own version, such as `6.12.9`, from a package's version or a kernel's release.
pub(super) fn upstream(version: &str) -> &str {
    version.split(['-', '+', '~']).next().unwrap_or(version)
}

/// Such as `6.12`.
pub(super) fn series(version: &str) -> String {
    upstream(version)
        .split('.')
        .take(2)
        .collect::<Vec<_>>()
        .join(".")
}

pub(super) fn by_version(a: &Package, b: &Package) -> Ordering {
    compare_versions(&a.version, &b.version)
}

#[derive(Debug)]
struct Image(Package);

impl Image {
    fn release(&self) -> &str {
        self.0.name.trim_start_matches("linux-image-")
    }

    /// From Linux 6.19 on, the image, the modules and the configuration are packages of their own.
    fn parts(&self) -> Vec<String> {
        let parts = self
            .0
            .depends
            .iter()
            .filter(|name| name.ends_with(self.release()));
        parts
            .chain([&self.0.name])
            .map(|name| format!("{name}={}", self.0.version))
            .collect()
    }

    fn is_called(&self, name: &str) -> bool {
        let version = &self.0.version;
        let short_names = [STABLE, LATEST, &series(version), upstream(version), version];
        let stem = self.release().strip_suffix(FLAVOUR);
        name == self.release()
            || stem.is_some_and(|stem| name == stem || short_names.contains(&name))
    }
}

fn choose(name: &str, mut packages: Vec<Package>) -> Result<Image> {
    // Those only stand for another.
    packages.retain(|it| {
        !it.depends
            .iter()
            .any(|name| name.starts_with("linux-image-"))
    });
    packages.sort_by(by_version);
    let mut images: Vec<_> = packages.into_iter().map(Image).collect();
    if let Some(newest) = images.iter().rposition(|image| image.is_called(name)) {
        return Ok(images.swap_remove(newest));
    }

    let versions = images
        .iter()
        .filter(|it| it.release().ends_with(FLAVOUR))
        .map(|it| &it.0.version);
    let near = versions
        .clone()
        .filter(|version| series(version) == series(name));
    let mut offers: Vec<_> = near.map(|version| upstream(version).to_owned()).collect();
    if offers.is_empty() {
        offers = versions.map(|version| series(version)).collect();
    }
    offers.dedup();
    Err(usage(format_args!(
        "Debian has no kernel {name}; after {PREFIX} write {STABLE}, {LATEST} or one of {}",
        offers.join(", ")
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive() -> Vec<Package> {
        [
            ("6.1.0-54-cloud", "6.1.190-1", "kmod"),
            ("6.12.95+deb13-cloud", "6.12.95-1", "kmod"),
            ("6.12.122+deb13-cloud", "6.12.122-1", "kmod"),
            ("6.12.122+deb13", "6.12.122-1", "kmod"),
            (
                "6.12-cloud",
                "6.12.200-1",
                "linux-image-6.12.200-cloud-amd64 (= 6.12.200-1)",
            ),
            (
                "7.3.8+deb13-cloud",
                "7.3.8-1~bpo13+1",
                "a | b, linux-modules-7.3.8+deb13-cloud-amd64 (= 1)",
            ),
            ("7.3-cloud", "7.3~rc7-1~exp1", "kmod"),
        ]
        .map(|(stem, version, depends)| {
            let stanza = format!(
                "Package: linux-image-{stem}-amd64\nVersion: {version}\nDepends: {depends}"
            );
            Package::parse(&stanza).unwrap()
        })
        .into()
    }

    #[test]
    fn a_name_gives_the_newest_kernel_that_fits() {
        for (name, release) in [
            ("6.1", "6.1.0-54-cloud-amd64"),
            ("6.1.190", "6.1.0-54-cloud-amd64"),
            ("6.1.0-54", "6.1.0-54-cloud-amd64"),
            ("6.12", "6.12.122+deb13-cloud-amd64"),
            ("6.12.95-1", "6.12.95+deb13-cloud-amd64"),
            ("6.12.122+deb13-amd64", "6.12.122+deb13-amd64"),
            ("latest", "7.3.8+deb13-cloud-amd64"),
        ] {
            assert_eq!(
                choose(name, archive()).unwrap().release(),
                release,
                "{name}"
            );
        }
        assert_eq!(choose("latest", archive()).unwrap().parts().len(), 2);
    }

    #[test]
    fn a_version_that_does_not_exist_is_refused_with_those_that_do() {
        for (name, offers) in [
            ("5.4", "of 6.1, 6.12, 7.3"),
            ("6.12.7", "of 6.12.95, 6.12.122"),
        ] {
            let refusal = choose(name, archive()).unwrap_err().to_string();
            assert!(refusal.ends_with(offers), "{refusal}");
        }
    }
}
