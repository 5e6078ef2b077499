//! What the workstation must have, and one report of all that it lacks.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use deb_version::compare_versions;
use itertools::Itertools;
use rustix::process::geteuid;

use super::packages::{self, Manager};
use super::tool::{Tool, command, script};

/// The first to have `-E assume_storage_prezeroed`.
const OLDEST_E2FSPROGS: &str = "1.47";

/// Something that the runner may be about to do here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Running a lab. Making one needs [`Need::Disks`] too.
    Lab,
    /// Making the disks of labs and guests, with their layers and their kernels.
    Disks,
    /// Compiling, in a Debian root.
    Kernels,
    /// Packing a kernel for guests.
    GuestKernels,
    /// Making images of folders.
    Bundles,
    /// Making a Debian root.
    Root,
    /// Fetching from Debian's archive.
    Archive,
}

impl Need {
    /// Itself, and all that it is built on.
    fn with_parts(self) -> Vec<Self> {
        let parts: &[Self] = match self {
            Self::Disks => &[Self::Root, Self::GuestKernels],
            Self::Kernels => &[Self::Archive],
            Self::GuestKernels => &[Self::Bundles],
            Self::Root => &[Self::Archive],
            Self::Lab | Self::Bundles | Self::Archive => &[],
        };
        parts
            .iter()
            .flat_map(|part| part.with_parts())
            .chain([self])
            .collect()
    }

    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Lab => &["qemu-img", "qemu-system-x86_64", "ssh-keygen"],
            Self::Disks => &[],
            Self::Kernels => &["bwrap", "curl", "patch", "xz", "zstd"],
            Self::GuestKernels => &["depmod", "dpkg-deb", "xz"],
            Self::Bundles => &["fakeroot", "mke2fs", "tar", "zstd"],
            Self::Root if geteuid().is_root() => &["mmdebstrap"],
            Self::Root => &["mmdebstrap", "newuidmap"],
            Self::Archive => &["apt-get", "dpkg-deb", "gpg", "tar"],
        }
    }
}

/// Fails with all that the workstation lacks for `needs`, unless installing packages mends it and
/// that is allowed. Each need is checked once, so this costs nothing to call again.
pub fn require(needs: &[Need]) -> Result<()> {
    static MET: Mutex<BTreeSet<Need>> = Mutex::new(BTreeSet::new());

    let mut met = MET.lock().expect("checking does not panic");
    let needs = needs.iter().flat_map(|need| need.with_parts());
    let needs: BTreeSet<_> = needs.filter(|need| !met.contains(need)).collect();
    if needs.is_empty() {
        return Ok(());
    }
    let manager = Manager::of_workstation();
    let mut lacks = Lacks::find(&needs)?;
    if manager == Some(Manager::Apt) && !lacks.programs.is_empty() && lacks.faults.is_empty() {
        let (names, _) = Manager::Apt.packages_of(&lacks.programs);
        if packages::offer(&names)? {
            lacks = Lacks::find(&needs)?;
        }
    }
    let report = lacks.report(manager);
    ensure!(
        report.is_empty(),
        "this machine is not ready:\n- {}",
        report.join("\n- ")
    );
    met.extend(needs);
    Ok(())
}

struct Lacks {
    programs: Vec<&'static str>,
    /// What no package mends, each with its remedy.
    faults: Vec<String>,
}

impl Lacks {
    fn find(needs: &BTreeSet<Need>) -> Result<Self> {
        let wanted = needs.iter().flat_map(|need| need.programs()).copied();
        let mut programs: Vec<_> = wanted.sorted().dedup().collect();
        let absent = r#"for name; do command -v "$name" > /dev/null || echo "$name"; done"#;
        let absent = script(absent).args(&programs).run()?;
        programs.retain(|program| absent.lines().contains(program));
        let has = |program| !programs.contains(&program);

        let mut faults = Vec::new();
        if needs.contains(&Need::Bundles) && has("mke2fs") {
            faults.extend(old_e2fsprogs(&script("mke2fs -V 2>&1").run()?));
        }
        let mut trials: Vec<&[&str]> = Vec::new();
        if needs.contains(&Need::Root) && !geteuid().is_root() {
            let no_ids = no_subordinate_ids()?;
            // AppArmor may allow one program what it forbids another, so the real one is best.
            trials.push(
                if has("mmdebstrap") && has("newuidmap") && no_ids.is_none() {
                    &["mmdebstrap", "--unshare-helper", "true"]
                } else {
                    &["unshare", "--user", "true"]
                },
            );
            faults.extend(no_ids);
        }
        if needs.contains(&Need::Kernels) && has("bwrap") {
            trials.push(&["bwrap", "--ro-bind", "/", "/", "true"]);
        }
        faults.extend(trials.into_iter().find_map(no_namespaces));
        Ok(Self { programs, faults })
    }

    fn report(&self, manager: Option<Manager>) -> Vec<String> {
        let programs = (!self.programs.is_empty()).then(|| {
            let remedy = manager.map_or("install them".into(), |it| it.advice(&self.programs));
            format!("it lacks {}; {remedy}", self.programs.join(", "))
        });
        programs.into_iter().chain(self.faults.clone()).collect()
    }
}

/// `banner` is what `mke2fs -V` prints.
fn old_e2fsprogs(banner: &str) -> Option<String> {
    let version = banner.split_whitespace().nth(1)?;
    compare_versions(version, OLDEST_E2FSPROGS).is_lt().then(|| {
        format!(
            "its e2fsprogs is {version}; upgrade it, or put a mke2fs of {OLDEST_E2FSPROGS} or later \
             first in PATH"
        )
    })
}

fn no_subordinate_ids() -> Result<Option<String>> {
    // A container's account may have no name.
    let user = script("id -un || true").run()?;
    let (user, number) = (user.trim(), geteuid().as_raw().to_string());
    let tables =
        ["/etc/subuid", "/etc/subgid"].map(|it| fs::read_to_string(it).unwrap_or_default());
    Ok(ids_to_add(&tables, &[user, &number]).map(|first| {
        format!(
            "{user} lacks the subordinate ids that mmdebstrap needs; run \
             `echo {user}:{first}:65536 | sudo tee -a /etc/subuid /etc/subgid`"
        )
    }))
}

/// The first id that is free in all the tables, unless each has a line for one of `names`.
fn ids_to_add(tables: &[String], names: &[&str]) -> Option<u64> {
    const FIRST_USUAL: u64 = 100_000;

    let is_users = |line: &str| {
        line.split_once(':')
            .is_some_and(|(name, _)| names.contains(&name))
    };
    let end = |line: &str| line.split(':').skip(1).flat_map(str::parse::<u64>).sum();
    let ends = tables.iter().flat_map(|table| table.lines()).map(end);
    (!tables.iter().all(|table| table.lines().any(is_users)))
        .then(|| ends.fold(FIRST_USUAL, u64::max))
}

fn no_namespaces(trial: &[&str]) -> Option<String> {
    let error = command(trial[0]).args(&trial[1..]).run().err()?;
    Some(format!(
        "it forbids user namespaces ({}); have them allowed by the sysctls \
         user.max_user_namespaces, kernel.unprivileged_userns_clone and \
         kernel.apparmor_restrict_unprivileged_userns, and by any container that this is in",
        format!("{error:#}").lines().take(2).join(" ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_e2fsprogs_before_1_47_is_too_old() {
        assert!(old_e2fsprogs("mke2fs 1.46.5 (30-Dec-2021)").is_some());
        assert_eq!(old_e2fsprogs("mke2fs 1.47.0 (5-Feb-2023)"), None);
    }

    #[test]
    fn the_ids_that_are_advised_are_nobodys() {
        let tables = ["anna:100000:65536\nbo:165536:65536", "anna:100000:65536"].map(String::from);
        assert_eq!(ids_to_add(&tables, &["anna"]), None);
        assert_eq!(ids_to_add(&tables, &["ann"]), Some(231_072));
        assert_eq!(ids_to_add(&tables, &["bo"]), Some(231_072));
    }
}
