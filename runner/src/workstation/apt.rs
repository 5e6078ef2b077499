//! Asking Debian's archive on behalf of another machine. Nothing of the workstation's own apt is
//! used but its programs, its mirror and its proxy.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::mirror::proxy_settings;
pub use super::mirror::sources;
use super::tool::{Tool, command};
use super::{cache, keyring};
use crate::error::usage;
use crate::ui::Step;

pub(super) const LISTS: &str = "var/lib/apt/lists";
pub(super) const ARCHIVES: &str = "var/cache/apt/archives";
/// How long lists are used without asking the mirror. It keeps the files that they name for longer.
const LIST_LIFE: Duration = Duration::from_secs(3600);
/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const LEAST_SIMILARITY: f64 = 0.6;

/// An apt of our own, which goes with its downloads when it is dropped. It works on a copy of the
/// cache's lists, so any number can be at work at once.
pub struct Apt {
    dir: TempDir,
    sources: Vec<String>,
}

impl Apt {
    /// Has current lists of `suite`. `status` is the other machine's `/var/lib/dpkg/status`.
    pub fn new(suite: &str, status: &str, step: &Step) -> Result<Self> {
        let sources = sources(&[suite, &format!("{suite}-security")], "")?;
        let apt = Self::without_lists(&sources, status)?;
        apt.update(step).map(|()| apt)
    }

    /// Has the lists that were last fetched from these lines of `sources.list`, if any.
    pub fn offline(sources: &[String], status: &str) -> Result<Self> {
        let apt = Self::without_lists(sources, status)?;
        for source in sources {
            apt.copy_lists(source, |_| Ok(()))?;
        }
        Ok(apt)
    }

    fn without_lists(sources: &[String], status: &str) -> Result<Self> {
        let dir = TempDir::new()?;
        let root = dir.path();
        for folder in [
            "etc/apt/apt.conf.d",
            "etc/apt/preferences.d",
            LISTS,
            ARCHIVES,
        ] {
            fs::create_dir_all(root.join(folder))?;
        }
        fs::write(root.join("status"), status)?;
        fs::write(root.join("etc/apt/sources.list"), sources.join("\n"))?;
        let settings = format!(
            r#"Dir "{root}"; Dir::State::status "{root}/status"; Dir::Cache::srcpkgcache "";
            APT::Architecture "amd64"; APT::Architectures "amd64";
            APT::Install-Recommends "false"; Acquire::Languages "none";
            {proxy}"#,
            root = root.display(),
            proxy = proxy_settings()?
        );
        fs::write(root.join("apt.conf"), settings)?;
        let sources = sources.into();
        Ok(Self { dir, sources })
    }

    /// Makes the lists current. A source that fails does not keep the others from being tried.
    pub fn update(&self, step: &Step) -> Result<()> {
        let keys = keyring::folder(|dir| Self::fetch_keyring(dir, step))?;
        let update = |source: &String| self.update_source(source, &keys, step);
        let results: Vec<_> = self.sources.iter().map(update).collect();
        results.into_iter().collect()
    }

    /// There are no keys yet to check these lists with, so they serve nothing else.
    fn fetch_keyring(dir: &Path, step: &Step) -> Result<()> {
        let unchecked = sources(&["stable"], "trusted=yes")?;
        let apt = Self::without_lists(&unchecked, "")?;
        apt.fetch_lists(&unchecked[0], &apt.path(LISTS), dir, step)?;
        apt.fetch(&[keyring::PACKAGE.into()], dir, step)
    }

    fn update_source(&self, source: &str, keys: &Path, step: &Step) -> Result<()> {
        self.copy_lists(source, |lists| {
            let stamp = lists.join("fetched");
            if !cache::is_younger(&stamp, LIST_LIFE) {
                self.fetch_lists(source, lists, keys, step)?;
                File::create(stamp)?;
            }
            Ok(())
        })
    }

    /// Copies the cache's lists of one source, after `prepare` has had them to itself.
    fn copy_lists(&self, source: &str, prepare: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let lists = cache::shelf("apt-lists")?.join(cache::fingerprint([source]));
        let _lock = cache::lock(&lists)?;
        fs::create_dir_all(&lists)?;
        prepare(&lists)?;
        for file in fs::read_dir(&lists)? {
            let file = file?;
            if file.file_type()?.is_file() {
                fs::copy(file.path(), self.path(LISTS).join(file.file_name()))?;
            }
        }
        Ok(())
    }

    fn fetch_lists(&self, source: &str, lists: &Path, keys: &Path, step: &Step) -> Result<()> {
        let alone = self.path("source.list");
        fs::write(&alone, source)?;
        let places = [
            ("Etc::sourcelist", &*alone),
            ("Etc::trustedparts", keys),
            ("State::lists", lists),
        ];
        self.command("apt-get")
            .args(["update", "--error-on=any", "-opkgCacheFile::Generate=false"])
            .args(places.map(|(name, path)| format!("-oDir::{name}={}", path.display())))
            .run_logged(&log([source])?, step)
            .context("cannot fetch Debian's lists; check this machine's mirror and proxy")
    }

    /// Each version of each package whose name fits `pattern`.
    pub fn search(&self, pattern: &str) -> Result<Vec<Package>> {
        let mut show = self.command("apt-cache");
        let stanzas = show
            .args(["show", &format!("?name(\"{pattern}\")")])
            .run()?;
        Ok(stanzas.split("\n\n").filter_map(Package::parse).collect())
    }

    /// Each version of the package `name`.
    pub fn versions_of(&self, name: &str) -> Vec<Package> {
        // apt takes a search that finds nothing for an error.
        let found = self.search(&format!("^{}$", name.replace('+', "[+]")));
        found.unwrap_or_default()
    }

    /// Does as [`Apt::download`] with names that the user gave. It refuses those that `suite` does
    /// not have, or that cannot be installed together.
    pub fn download_named(&self, suite: &str, wanted: &[&str], step: &Step) -> Result<PathBuf> {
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
        // A simulation tells the user's mistake from the mirror's failure.
        self.download(wanted, step).map_err(|failure| {
            let mut simulate = self.command("apt-get");
            let Err(refusal) = simulate.args(["install", "--simulate"]).args(wanted).run() else {
                return failure;
            };
            let wanted = wanted.join(" ");
            usage(format_args!(
                "Debian {suite} cannot install {wanted}; choose other packages. {refusal}"
            ))
        })
    }

    /// Downloads what the machine lacks in order to install `wanted`, and returns the folder.
    pub fn download(&self, wanted: &[&str], step: &Step) -> Result<PathBuf> {
        let mut apt = self.command("apt-get");
        apt.args(["install", "--yes", "--download-only"])
            .args(wanted);
        apt.run_logged(&log(wanted)?, step)?;
        Ok(self.path(ARCHIVES))
    }

    /// Does the same, unless the cache has those very files.
    pub fn download_once(&self, wanted: &[&str], step: &Step) -> Result<PathBuf> {
        let mut list = self.command("apt-get");
        let files = list
            .args(["install", "-qq", "--print-uris"])
            .args(wanted)
            .run()?;
        cache::entry("debs", &cache::fingerprint([files]), |dir| {
            let debs = debs_in(&self.download(wanted, step)?)?;
            command("mv").args(debs).arg(dir).run().map(drop)
        })
    }

    /// Downloads just these, each as `NAME=VERSION`, into `dir`. apt checks them against its signed lists.
    pub fn fetch(&self, packages: &[String], dir: &Path, step: &Step) -> Result<()> {
        let mut apt = self.command("apt-get");
        apt.arg("download").args(packages).current_dir(dir);
        apt.run_logged(&log(packages)?, step)
    }

    pub(super) fn sources(&self) -> &[String] {
        &self.sources
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn command(&self, program: &str) -> Command {
        let mut apt = command(program);
        apt.env("APT_CONFIG", self.path("apt.conf"));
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

/// Downloads that are under way together each have their own.
fn log(wanted: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<PathBuf> {
    let name = format!("download-{}.log", cache::fingerprint(wanted));
    Ok(cache::shelf("logs")?.join(name))
}

pub fn debs_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(dir)?.flatten().map(|entry| entry.path());
    Ok(files
        .filter(|path| path.extension() == Some("deb".as_ref()))
        .collect())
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
