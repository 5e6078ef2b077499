//! Asking Debian's archive on behalf of another machine, through the workstation's own mirrors.

use std::fs;
use std::path::PathBuf;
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

/// An apt with lists and downloads of its own, which go when it is dropped.
pub struct Apt {
    suite: String,
    dir: TempDir,
}

impl Apt {
    /// Fetches the lists of `suite`. `status` is the other machine's `/var/lib/dpkg/status`.
    pub fn new(suite: &str, status: &str, step: &Step) -> Result<Self> {
        packages::require(&["debian-archive-keyring"])?;
        let dir = TempDir::new()?;
        let root = dir.path();
        for folder in [
            "etc/apt/apt.conf.d",
            "etc/apt/preferences.d",
            "var/cache/apt/archives/partial",
            "var/lib/apt/lists/partial",
        ] {
            fs::create_dir_all(root.join(folder))?;
        }
        fs::write(root.join("status"), status)?;
        let sources = sources(suite)?.join("\n");
        fs::write(root.join("etc/apt/sources.list"), sources)?;
        let settings = format!(
            r#"Dir "{root}"; Dir::State::status "{root}/status";
            APT::Architecture "amd64"; APT::Architectures "amd64";
            APT::Install-Recommends "false"; Acquire::Languages "none";
            {proxy}"#,
            root = root.display(),
            proxy = proxy_settings()?
        );
        fs::write(root.join("apt.conf"), settings)?;

        let suite = suite.into();
        let apt = Self { suite, dir };
        apt.get(&["update", "--error-on=any"], step)?;
        Ok(apt)
    }

    /// Refuses packages that do not exist, or that cannot be installed together.
    pub fn check(&self, wanted: &[&str]) -> Result<()> {
        let suite = &self.suite;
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

fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    names
        .map(|name| (strsim::normalized_damerau_levenshtein(typed, name), name))
        .filter(|&(similarity, _)| similarity >= LEAST_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Lines of `sources.list` for `suite` and its security updates.
pub fn sources(suite: &str) -> Result<[String; 2]> {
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
