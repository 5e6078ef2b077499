//! Which run a study started for each of its cases, so that the study can be resumed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::error::usage;
use crate::results;
use crate::versioned::Versioned;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// The stem of the latest run for each key.
    runs: BTreeMap<String, String>,
}

impl Versioned for Stored {
    const FORMAT: u64 = 1;
}

/// The file `STUDY.ledger` among the results. Several studies may use it at once.
pub struct Ledger {
    pub path: PathBuf,
}

impl Ledger {
    pub fn open(dir: &Path, study: &str) -> Result<Self> {
        results::prepare_dir(dir)?;
        let path = dir.join(study).with_extension("ledger");
        let ledger = Self { path };
        ledger.load().map(|_| ledger)
    }

    pub fn stem(&self, key: &str) -> Result<Option<String>> {
        Ok(self.load()?.runs.remove(key))
    }

    pub fn record(&self, key: &str, stem: &str) -> Result<()> {
        self.update(|runs| drop(runs.insert(key.into(), stem.into())))
    }

    pub fn forget(&self, keys: &[String]) -> Result<()> {
        self.update(|runs| runs.retain(|key, _| !keys.contains(key)))
    }

    fn load(&self) -> Result<Stored> {
        let path = self.path.display();
        let stored = Stored::load(&self.path)
            .with_context(|| format!("cannot resume from {path}; remove it to start again"));
        Ok(stored.map_err(usage)?.unwrap_or_default())
    }

    fn update(&self, change: impl FnOnce(&mut BTreeMap<String, String>)) -> Result<()> {
        let folder = File::open(self.path.with_file_name("."))?;
        folder.lock()?;
        let mut stored = self.load()?;
        change(&mut stored.runs);
        if stored.runs.is_empty() && self.path.exists() {
            return Ok(fs::remove_file(&self.path)?);
        }
        stored.save(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn studies_share_it_and_the_last_to_finish_removes_it() {
        let dir = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| Ledger::open(dir.path(), "scale").unwrap());
        first.record("a", "stem-a").unwrap();
        second.record("b", "stem-b").unwrap();
        first.forget(&["a".into()]).unwrap();
        assert_eq!(first.stem("b").unwrap().unwrap(), "stem-b");
        second.forget(&["b".into()]).unwrap();
        assert!(!second.path.exists());
    }

    #[test]
    fn a_later_format_is_never_overwritten() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(
            dir.path().join("scale.ledger"),
            r#"{"format": 2, "runs": {}}"#,
        )
        .unwrap();
        assert!(Ledger::open(dir.path(), "scale").is_err());
    }
}
