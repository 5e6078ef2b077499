//! Where the unpatched kernel source comes from.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::toolchain;
use crate::error::usage;
use crate::workstation::cache;
use crate::workstation::tool::{Tool, command};

#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    /// Changes whenever a file does.
    pub stamp: String,
    /// What the stamp is made of: a line for each file, of its path, size and time.
    pub listing: String,
}

impl Source {
    pub fn named(path: &Path) -> Result<Self> {
        let is_linux = if path.is_dir() {
            path.join("arch/x86/kvm").exists()
        } else {
            // One of the first files, so little is decompressed.
            let list = [
                "--list",
                "--occurrence",
                "--wildcards",
                "*/COPYING",
                "--force-local",
                "--file",
            ];
            command("tar").args(list).arg(path).run().is_ok()
        };
        if !is_linux {
            return Err(usage(format_args!(
                "{} is neither the top of a Linux source tree nor a tarball of one",
                path.display()
            )));
        }
        Self::at(path)
    }

    pub(super) fn at(path: &Path) -> Result<Self> {
        let path = fs::canonicalize(path)?;
        let listing = command("find")
            .arg(&path)
            .args(["-name", ".git", "-prune", "-o", "-type", "f"])
            .args(["-printf", "%P %s %T@\n"])
            .run()?;
        let mut files: Vec<_> = listing.lines().collect();
        files.sort_unstable();
        let stamp = cache::fingerprint(files);
        Ok(Self {
            path,
            stamp,
            listing,
        })
    }

    /// The files that have changed, come or gone since `earlier` was the listing.
    pub fn changed_since<'a>(&'a self, earlier: &'a str) -> BTreeSet<&'a str> {
        let [now, then] = [&self.listing, earlier].map(|text| text.lines().collect::<HashSet<_>>());
        (now.symmetric_difference(&then))
            .filter_map(|line| line.rsplitn(3, ' ').last())
            .collect()
    }

    /// Whether Kbuild would take it as it is: nothing has been built inside it.
    pub fn is_clean_folder(&self) -> bool {
        let built = [".config", "include/config", "arch/x86/include/generated"];
        self.path.is_dir() && !built.iter().any(|path| self.path.join(path).exists())
    }

    /// Fills the empty folder `dir`. The original is never written to.
    pub fn unpack(&self, dir: &Path) -> Result<()> {
        if !self.path.is_dir() {
            return self.extract(&[], dir);
        }
        let entries = fs::read_dir(&self.path)?.map(|entry| Ok(entry?.path()));
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        entries.retain(|path| !path.ends_with(".git"));
        command("cp").arg("-at").arg(dir).args(entries).run()?;
        let mut make = toolchain()?.make(&[dir]);
        make.arg("mrproper").run().map(drop)
    }

    /// Puts these `paths` of a tarball in `dir`, or with none, all of it.
    pub(super) fn extract(&self, paths: &[&str], dir: &Path) -> Result<()> {
        command("tar")
            .args(["--extract", "--strip-components=1", "--no-same-owner"])
            .args(["--wildcards", "--no-wildcards-match-slash", "--file"])
            .arg(&self.path)
            .args(paths.iter().map(|path| format!("*/{path}")))
            .env("XZ_OPT", "--threads=0")
            .current_dir(dir)
            .run()
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_edited_has_changed() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(dir.path().join(name), text).unwrap();
        for name in ["a b.c", "gone.c", "same.c"] {
            write(name, "1");
        }
        let before = Source::at(dir.path()).unwrap();
        write("a b.c", "22");
        write("new.c", "22");
        fs::remove_file(dir.path().join("gone.c")).unwrap();
        let after = Source::at(dir.path()).unwrap();
        assert_eq!(
            after.changed_since(&before.listing),
            ["a b.c", "gone.c", "new.c"].into()
        );
    }
}
