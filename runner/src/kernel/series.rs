//! A series of changes to Linux, and bringing a source tree from one series to another.
//!
//! A series is a folder of `kernel-patches`. Its new files are ordinary source under `files/`, and
//! its patches hold only the hooks into files that Linux already has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry};
use itertools::Itertools;
use tempfile::TempDir;

use super::{KERNEL_PATCHES, embedded, release};
use crate::workstation::cache;
use crate::workstation::tool::{Tool, command};

pub const END_OF_MESSAGE: &str = "\n---\n";

pub struct Patch {
    pub name: &'static str,
    pub message: &'static str,
    /// Its changes to files that Linux already has.
    pub hooks: String,
    /// The new files that go with it when the series is exported.
    pub files: Vec<&'static str>,
}

#[derive(Default)]
pub struct Series {
    pub patches: Vec<Patch>,
    /// The text of each new file, by its path in the kernel's tree.
    pub files: BTreeMap<&'static str, &'static str>,
}

impl Series {
    pub fn embedded(folder: &str) -> Result<Self> {
        let mut series = Self::default();
        let lines = embedded(&format!("{folder}/series"))?.lines();
        for line in lines.filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            match series.patches.last_mut() {
                Some(patch) if line.starts_with(char::is_whitespace) => {
                    patch.files.push(line.trim())
                }
                _ => {
                    (series.patches).push(Patch::new(line, embedded(&format!("{folder}/{line}"))?))
                }
            }
        }
        if let Some(top) = KERNEL_PATCHES.get_dir(format!("{folder}/files")) {
            series.add_files(top, top.path())?;
        }
        Ok(series)
    }

    fn add_files(&mut self, dir: &Dir<'static>, top: &Path) -> Result<()> {
        for entry in dir.entries() {
            match entry {
                DirEntry::Dir(dir) => self.add_files(dir, top)?,
                DirEntry::File(file) => {
                    let path = file.path().strip_prefix(top)?.to_str();
                    let (path, text) = (path.zip(file.contents_utf8()))
                        .with_context(|| format!("{} is not text", file.path().display()))?;
                    self.files.insert(path, text);
                }
            }
        }
        Ok(())
    }

    pub fn append(&mut self, more: Series) {
        self.patches.extend(more.patches);
        self.files.extend(more.files);
    }

    /// Only what it changes or adds under these paths.
    pub fn within(mut self, paths: &[&str]) -> Self {
        const START_OF_FILE: &str = "diff --git a/";

        let is_within = |file: &&str| paths.iter().any(|path| file.starts_with(path));
        for Patch { hooks, .. } in &mut self.patches {
            let kept = hooks.split(START_OF_FILE).filter(is_within);
            *hooks = kept.flat_map(|diff| [START_OF_FILE, diff]).collect();
        }
        self.files.retain(|file, _| is_within(file));
        self
    }

    /// All that decides what a patched tree holds. Commit messages do not.
    pub fn texts(&self) -> Vec<&str> {
        let files = self.files.iter().flat_map(|(&path, &text)| [path, text]);
        let texts = self.patches.iter().map(|patch| &*patch.hooks);
        texts.filter(|text| !text.is_empty()).chain(files).collect()
    }

    /// Makes `tree` hold this series in place of any earlier one.
    ///
    /// The patches are applied aside, to `originals` of the files they touch, and only files that
    /// come out different are written back. So `make` rebuilds no more than it must, and a patch
    /// that fails leaves the tree as it was.
    pub fn apply(&self, tree: &Path, originals: &Path) -> Result<()> {
        let index = originals.with_extension("list");
        let listed = String::from_utf8(read_if_present(&index)?.unwrap_or_default())?;
        let mut touched: BTreeSet<_> = listed.lines().collect();
        for file in self
            .hooked_files()
            .into_iter()
            .chain(self.files.keys().copied())
        {
            if touched.insert(file) {
                mirror(&tree.join(file), &originals.join(file))?;
            }
        }
        let new_index = index.with_extension("new");
        fs::write(&new_index, Vec::from_iter(touched.clone()).join("\n"))?;
        fs::rename(new_index, &index)?;

        let staging = self.stage(originals, touched.iter().copied())?;
        for (file, text) in &self.files {
            let path = staging.path().join(file);
            fs::create_dir_all(path.parent().context("a new file has a folder")?)?;
            fs::write(path, text)?;
        }
        (touched.iter()).try_for_each(|file| mirror(&staging.path().join(file), &tree.join(file)))
    }

    /// Finds out whether the hooks apply to `tree`, without changing it.
    pub fn try_on(&self, tree: &Path) -> Result<()> {
        self.stage(tree, self.hooked_files()).map(drop)
    }

    /// Applies the hooks to copies of these `files` of `tree`.
    fn stage<'a>(&self, tree: &Path, files: impl IntoIterator<Item = &'a str>) -> Result<TempDir> {
        let staging = tempfile::tempdir()?;
        for file in files {
            mirror(&tree.join(file), &staging.path().join(file))?;
        }
        for patch in self.patches.iter().filter(|it| !it.hooks.is_empty()) {
            patch.apply(staging.path())?;
        }
        Ok(staging)
    }

    /// Drops the record of what was patched, for a tree whose files have all been replaced.
    pub fn forget(originals: &Path) -> Result<()> {
        cache::empty_dir(originals)?;
        Ok(fs::write(originals.with_extension("list"), "")?)
    }

    pub fn hooked_files(&self) -> Vec<&str> {
        let lines = self.patches.iter().flat_map(|patch| patch.hooks.lines());
        let files = lines.filter_map(|line| line.strip_prefix("+++ b/")?.split('\t').next());
        files.unique().collect()
    }
}

impl Patch {
    /// `text` is a commit message, and then any hooks.
    fn new(name: &'static str, text: &'static str) -> Self {
        let (message, hooks) = text.split_once(END_OF_MESSAGE).unwrap_or((text, ""));
        Self {
            name,
            message,
            hooks: hooks.into(),
            files: Vec::new(),
        }
    }

    fn apply(&self, dir: &Path) -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, &self.hooks)?;
        let known = release::known()?.join(", ");
        command("patch")
            .args(["-p1", "--batch", "--forward", "--input"])
            .arg(file.path())
            .current_dir(dir)
            .run()
            .map(drop)
            .with_context(|| format!("{} does not apply; it is made for Linux {known}", self.name))
    }
}

/// Makes `to` the same as `from`, present or absent, without touching it if it already is.
fn mirror(from: &Path, to: &Path) -> Result<()> {
    let wanted = read_if_present(from)?;
    if wanted == read_if_present(to)? {
        return Ok(());
    }
    match wanted {
        Some(_) => {
            fs::create_dir_all(to.parent().context("a patched file has a folder")?)?;
            fs::copy(from, to)?;
        }
        None => fs::remove_file(to)?,
    }
    Ok(())
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => Ok(Some(result?)),
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    const EDIT: &str = "Edit\n---\n--- a/old.c\n+++ b/old.c\n@@ -1 +1 @@\n-before\n+after\n";

    #[test]
    fn changing_the_series_touches_only_what_differs() {
        let dir = tempfile::tempdir().unwrap();
        let (old, new) = (dir.path().join("old.c"), dir.path().join("mm/new.c"));
        let apply = |edits: usize, files: &[(&'static str, &'static str)]| {
            let edit = |_| Patch::new("test", EDIT);
            let (patches, files) = (
                (0..edits).map(edit).collect(),
                files.iter().copied().collect(),
            );
            Series { patches, files }.apply(dir.path(), &dir.path().join("originals"))
        };
        fs::write(&old, "before\n").unwrap();

        apply(1, &[("mm/new.c", "new\n")]).unwrap();
        assert_eq!(fs::read_to_string(&old).unwrap(), "after\n");
        assert!(apply(2, &[]).is_err());
        assert!(new.exists());

        let long_ago = SystemTime::UNIX_EPOCH;
        fs::File::open(&old)
            .unwrap()
            .set_modified(long_ago)
            .unwrap();
        apply(1, &[]).unwrap();
        assert_eq!(old.metadata().unwrap().modified().unwrap(), long_ago);
        assert!(!new.exists());

        apply(0, &[]).unwrap();
        assert_eq!(fs::read_to_string(&old).unwrap(), "before\n");
    }
}
