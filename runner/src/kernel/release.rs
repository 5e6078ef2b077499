//! Which release of Linux a kernel is built from, when the user names no source.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::debian::{by_version, upstream};
use super::upstream::KERNEL_ORG;
use super::{Series, Source, embedded, series_names};
use crate::ui::{self, Step};
use crate::workstation::apt::{Apt, Package};
use crate::workstation::tool::{Tool, script};
use crate::workstation::{self, Need, cache};

/// The one that the series are written for.
pub const LINUX: &str = "6.12";
/// The release of Debian that has it as its own.
const SUITE: &str = "trixie";
const KIND: &str = "kernel-sources";
const TARBALL: &str = "linux.tar.xz";

const EXTRACT: &str = r#"
    dpkg-deb --fsys-tarfile *.deb | tar --extract --wildcards --occurrence '*/linux-source-*.tar.xz'
    mv usr/src/*.tar.xz "$1"
    rm -r usr *.deb
"#;

/// Those that every series is known to apply to, oldest first.
pub fn known() -> Result<Vec<&'static str>> {
    let lines = embedded("releases")?.lines();
    Ok(lines.filter(|line| !line.starts_with('#')).collect())
}

/// It stays the same while the cache and the known releases do, so that an update of Debian's
/// rebuilds no kernel and reboots no host.
pub fn usual() -> Result<Source> {
    let known = known()?;
    let key = format!("usual-{}", cache::fingerprint(&known));
    let dir = cache::entry(KIND, &key, |dir| {
        let source = ui::step("Fetching the kernel's source", |step| choose(&known, step))?;
        Ok(fs::hard_link(source.path, dir.join(TARBALL))?)
    });
    let remedy = format!("name a Linux {LINUX} folder or tarball with --kernel_source");
    Source::at(&dir.context(remedy)?.join(TARBALL))
}

fn choose(known: &[&str], step: &Step) -> Result<Source> {
    workstation::require(&[Need::Kernels])?;
    let sources = Sources::open(step)?;
    for package in candidates(sources.list(), known) {
        let source = sources.fetch(&package, step)?;
        match check(&source) {
            Ok(()) => return Ok(source),
            Err(error) => ui::note(format_args!("Linux {}: {error}", package.version)),
        }
    }
    from_upstream(known.last().context("no release is known")?, step)
}

fn from_upstream(release: &str, step: &Step) -> Result<Source> {
    step.status(format_args!("Linux {release}, from kernel.org"));
    let fetch = |dir: &Path| KERNEL_ORG.fetch(release, &dir.join(TARBALL));
    Source::at(&cache::entry(KIND, release, fetch)?.join(TARBALL))
}

/// The newest package of a known release, and then the newest of all.
fn candidates(mut packages: Vec<Package>, known: &[&str]) -> Vec<Package> {
    packages.sort_by(by_version);
    let is_known = |it: &&Package| known.contains(&upstream(&it.version));
    let choices = [packages.iter().rfind(is_known), packages.last()];
    let mut choices: Vec<_> = choices.into_iter().flatten().cloned().collect();
    choices.dedup();
    choices
}

/// Fails unless every series applies to this tarball.
pub fn check(source: &Source) -> Result<()> {
    let mut all = Series::embedded("host")?;
    for name in series_names().filter(|&name| name != "host") {
        all.append(Series::embedded(name)?);
    }
    let dir = tempfile::tempdir()?;
    source.extract(&all.hooked_files(), dir.path())?;
    all.try_on(dir.path())
}

/// The packages of Linux's source that an archive has.
pub struct Sources(pub Apt);

impl Sources {
    pub fn open(step: &Step) -> Result<Self> {
        Apt::new(SUITE, "", step).map(Self)
    }

    pub fn list(&self) -> Vec<Package> {
        self.0.versions_of(&format!("linux-source-{LINUX}"))
    }

    /// Debian's if it still has `release`, and otherwise upstream's.
    pub fn of_release(&self, release: &str, step: &Step) -> Result<Source> {
        match self
            .list()
            .iter()
            .find(|it| upstream(&it.version) == release)
        {
            Some(package) => self.fetch(package, step),
            None => from_upstream(release, step),
        }
    }

    pub fn fetch(&self, package: &Package, step: &Step) -> Result<Source> {
        let Package { name, version, .. } = package;
        let dir = cache::entry(KIND, version, |dir| {
            self.0.fetch(&[format!("{name}={version}")], dir, step)?;
            let extracted = script(EXTRACT).arg(TARBALL).current_dir(dir).run();
            extracted.map(drop)
        })?;
        Source::at(&dir.join(TARBALL))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_release_goes_before_a_newer_one() {
        let order = |versions: &[&str]| {
            let package = |version| Package::parse(&format!("Package: x\nVersion: {version}"));
            let packages = versions.iter().filter_map(package).collect();
            let chosen = candidates(packages, &["6.12.9", "6.12.10"]);
            chosen.into_iter().map(|it| it.version).collect::<Vec<_>>()
        };
        assert_eq!(order(&["6.12.10-1", "6.12.9-1"]), ["6.12.10-1"]);
        assert_eq!(
            order(&["6.12.100-1", "6.12.9-2", "6.12.11-1"]),
            ["6.12.9-2", "6.12.100-1"]
        );
        assert_eq!(order(&[]), [""; 0]);
    }
}
