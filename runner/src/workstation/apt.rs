//! Asking Debian's archive on behalf of another machine, through the workstation's own mirrors.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::tool::{Tool, command};
use super::{cache, packages};
use crate::error::usage;
use crate::ui::Step;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const LEAST_SIMILARITY: f64 = 0.6;

/// An apt of our own. Its lists are kept in the cache, and its downloads go when it is dropped.
pub struct Apt {
    dir: TempDir,
    _lists_lock: File,
}

impl Apt {
    /// Fetches the lists of `suite`. `status` is the other machine's `/var/lib/dpkg/status`.
    pub fn new(suite: &str, status: &str, step: &Step) -> Result<Self> {
        let apt = Self::offline(
            &sources(&[suite, &format!("{suite}-security")], "")?,
            status,
        )?;
        apt.update(step).map(|()| apt)
    }

    /// Has the lists that were last fetched from these lines of `sources.list`, if any.
    pub fn offline(sources: &[String], status: &str) -> Result<Self> {
        let lists = cache::shelf("apt-lists")?.join(cache::fingerprint(sources));
        let _lists_lock = cache::lock(&lists)?;
        fs::create_dir_all(lists.join("partial"))?;
        packages::require(&["debian-archive-keyring"])?;
        let dir = TempDir::new()?;
        let root = dir.path();
        for folder in [
            "etc/apt/apt.conf.d",
            "etc/apt/preferences.d",
            "var/cache/apt/archives/partial",
        ] {
            fs::create_dir_all(root.join(folder))?;
        }
        fs::write(root.join("status"), status)?;
        fs::write(root.join("etc/apt/sources.list"), sources.join("\n"))?;
        let settings = format!(
            r#"Dir "{root}"; Dir::State::status "{root}/status"; Dir::State::lists "{lists}";
            APT::Architecture "amd64"; APT::Architectures "amd64";
            APT::Install-Recommends "false"; Acquire::Languages "none";
            {proxy}"#,
            root = root.display(),
            lists = lists.display(),
            proxy = proxy_settings()?
        );
        fs::write(root.join("apt.conf"), settings)?;
        Ok(Self { dir, _lists_lock })
    }

    pub fn update(&self, step: &Step) -> Result<()> {
        self.get(&["update", "--error-on=any"], step)
    }

    /// Each version of each package whose name fits `pattern`.
    pub fn search(&self, pattern: &str) -> Result<Vec<Package>> {
        let mut show = self.command("apt-cache");
        let stanzas = show
            .args(["show", &format!("?name(\"{pattern}\")")])
            .run()?;
        Ok(stanzas.split("\n\n").filter_map(Package::parse).collect())
    }

    /// Refuses packages that `suite` does not have, or that cannot be installed together.
    pub fn check(&self, suite: &str, wanted: &[&str]) -> Result<()> {
        // apt-get would take an unknown name for a pattern, or its last `-` for a removal.
        let names = |args: &[&str]| self.command("apt-cache").arg("pkgnames").args(args).run();
        let known = names(&["--all-names"])?;
        if let Some(unknown) = (wanted.iter()).find(|name| !known.lines().any(|it| it == **name)) {
            let remedy = match nearest(unknown, names(&[])?.lines()) {
                Some(name) => format!("did you mean {name}?"),
                None => "`apt-cache search` finds names".into(),
            };
            return Err(usage(format_args!(
                "Debian {suite} has no package {unknown}; {remedy}"
            )));
        }
        let mut simulate = self.command("apt-get");
        simulate.args(["install", "--simulate"]).args(wanted);
        simulate.run().map(drop).map_err(|refusal| {
            let wanted = wanted.join(" ");
            usage(format_args!(
                "Debian {suite} cannot install {wanted}; choose other packages. {refusal}"
            ))
        })
    }

    /// Downloads what the machine lacks in order to install `wanted`, and returns the folder.
    pub fn download(&self, wanted: &[&str], step: &Step) -> Result<PathBuf> {
        let install = [&["install", "--yes", "--download-only"], wanted].concat();
        self.get(&install, step)?;
        Ok(self.dir.path().join("var/cache/apt/archives"))
    }

    /// Downloads just these, each as `NAME=VERSION`, into `dir`. apt checks them against its signed lists.
    pub fn fetch(&self, packages: &[String], dir: &Path, step: &Step) -> Result<()> {
        let mut apt = self.command("apt-get");
        apt.arg("download").args(packages).current_dir(dir);
        apt.run_logged(&cache::shelf("logs")?.join("download.log"), step)
    }

    fn get(&self, args: &[&str], step: &Step) -> Result<()> {
        let log = cache::shelf("logs")?.join("download.log");
        self.command("apt-get").args(args).run_logged(&log, step)
    }

    fn command(&self, program: &str) -> Command {
        let mut apt = command(program);
        apt.env("APT_CONFIG", self.dir.path().join("apt.conf"));
        apt.env("LC_ALL", "C");
        apt
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// The first choice of each dependency.
    pub depends: Vec<String>,
}

impl Package {
    pub fn parse(stanza: &str) -> Option<Self> {
        let field = |name| stanza.lines().find_map(|line| line.strip_prefix(name));
        let depends = field("Depends: ").unwrap_or_default().split(',');
        Some(Self {
            name: field("Package: ")?.into(),
            version: field("Version: ")?.into(),
            depends: depends
                .filter_map(|it| Some(it.split_whitespace().next()?.into()))
                .collect(),
        })
    }
}

fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    names
        .map(|name| (strsim::normalized_damerau_levenshtein(typed, name), name))
        .filter(|&(similarity, _)| similarity >= LEAST_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// A line of `sources.list` for each of `suites`, with more `options` for each.
pub fn sources(suites: &[&str], options: &str) -> Result<Vec<String>> {
    let known = command("apt-get")
        .args(["indextargets", "--format", "$(LABEL) $(REPO_URI)"])
        .run()
        .context("fetching Debian's packages needs apt on this machine")?;
    let line = |suite: &&str| {
        let (label, default) = if suite.ends_with("-security") {
            ("Debian-Security ", "http://deb.debian.org/debian-security")
        } else {
            ("Debian ", "http://deb.debian.org/debian")
        };
        let mirror = known.lines().find_map(|line| line.strip_prefix(label));
        format!(
            "deb [signed-by={KEYRING} {options}] {} {suite} main",
            mirror.unwrap_or(default)
        )
    };
    Ok(suites.iter().map(line).collect())
}

pub fn proxy_settings() -> Result<String> {
    let dump = ["dump", "--no-empty", "Acquire::http", "Acquire::https"];
    command("apt-config").args(dump).run()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_offered() {
        let names = || ["numad", "numactl", "numatop", "gdb"].into_iter();
        assert_eq!(nearest("numactll", names()), Some("numactl"));
        assert_eq!(nearest("gbd", names()), Some("gdb"));
        assert_eq!(nearest("postgres", names()), None);
    }
}
