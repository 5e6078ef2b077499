//! An ordered series of patches, and bringing a source tree from one series to another.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};

use super::KERNEL_PATCHES;
use crate::workstation::cache;
use crate::workstation::tool::{Tool, command};

struct Patch {
    name: &'static str,
    text: &'static str,
}

#[derive(Default)]
pub struct Series(Vec<Patch>);

impl Series {
    /// The patches that `kernel-patches/<folder>/series` names.
    pub fn embedded(folder: &str) -> Result<Self> {
        let read = |name| {
            let file = KERNEL_PATCHES.get_file(Path::new(folder).join(name));
            file.and_then(|file| file.contents_utf8())
        };
        let names = read("series").unwrap_or_default().lines().map(str::trim);
        let patches = names
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|name| {
                let text = read(name).with_context(|| format!("no patch {folder}/{name}"))?;
                Ok(Patch { name, text })
            });
        patches.collect::<Result<_>>().map(Self)
    }

    pub fn append(&mut self, more: Series) {
        self.0.extend(more.0);
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|patch| patch.text)
    }

    /// Makes `tree` hold this series in place of any earlier one.
    ///
    /// The patches are applied aside, to `originals` of the files they touch, and only files that
    /// come out different are written back. So `make` rebuilds no more than it must, and a patch
    /// that fails leaves the tree as it was.
    pub fn apply(&self, tree: &Path, originals: &Path) -> Result<()> {
        let index = originals.with_extension("list");
        let listed = String::from_utf8(read_if_present(&index)?.unwrap_or_default())?;
        let mut touched = BTreeSet::from_iter(listed.lines());
        for file in self.files() {
            if touched.insert(file) {
                mirror(&tree.join(file), &originals.join(file))?;
            }
        }
        let new_index = index.with_extension("new");
        fs::write(&new_index, Vec::from_iter(touched.clone()).join("\n"))?;
        fs::rename(new_index, &index)?;

        let staging = tempfile::tempdir()?;
        for file in &touched {
            mirror(&originals.join(file), &staging.path().join(file))?;
        }
        for patch in &self.0 {
            patch.apply(staging.path())?;
        }
        (touched.iter()).try_for_each(|file| mirror(&staging.path().join(file), &tree.join(file)))
    }

    /// Drops the record of what was patched, for a tree whose files have all been replaced.
    pub fn forget(originals: &Path) -> Result<()> {
        cache::empty_dir(originals)?;
        Ok(fs::write(originals.with_extension("list"), "")?)
    }

    fn files(&self) -> impl Iterator<Item = &str> {
        let lines = self.texts().flat_map(str::lines);
        lines
            .filter_map(|line| (line.strip_prefix("--- a/")).or(line.strip_prefix("+++ b/")))
            .filter_map(|rest| rest.split('\t').next())
    }
}

impl Patch {
    fn apply(&self, dir: &Path) -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, self.text)?;
        command("patch")
            .args(["-p1", "--batch", "--forward", "--input"])
            .arg(file.path())
            .current_dir(dir)
            .run()
            .map(drop)
            .with_context(|| format!("{} does not apply; it is made for Linux 6.12", self.name))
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

    const EDIT: &str = "--- a/old.c\n+++ b/old.c\n@@ -1 +1 @@\n-before\n+after\n";
    const ADD: &str = "--- /dev/null\n+++ b/mm/new.c\n@@ -0,0 +1 @@\n+new\n";

    #[test]
    fn changing_the_series_touches_only_what_differs() {
        let dir = tempfile::tempdir().unwrap();
        let (old, new) = (dir.path().join("old.c"), dir.path().join("mm/new.c"));
        let apply = |texts: &[&'static str]| {
            let patches = texts.iter().map(|text| Patch { name: "test", text });
            Series(patches.collect()).apply(dir.path(), &dir.path().join("originals"))
        };
        fs::write(&old, "before\n").unwrap();

        apply(&[EDIT, ADD]).unwrap();
        assert_eq!(fs::read_to_string(&old).unwrap(), "after\n");
        assert!(apply(&[EDIT, EDIT]).is_err());
        assert!(new.exists());

        let long_ago = SystemTime::UNIX_EPOCH;
        fs::File::open(&old)
            .unwrap()
            .set_modified(long_ago)
            .unwrap();
        apply(&[EDIT]).unwrap();
        assert_eq!(old.metadata().unwrap().modified().unwrap(), long_ago);
        assert!(!new.exists());

        apply(&[]).unwrap();
        assert_eq!(fs::read_to_string(&old).unwrap(), "before\n");
    }
}
