//! Which run a study started for each of its cases, so that the study can be resumed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::error::usage;
use crate::results;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// The stem of the latest run for each key.
    runs: BTreeMap<String, String>,
}

/// The file `STUDY.ledger` among the results. Several studies may use it at once.
pub struct Ledger {
    pub path: PathBuf,
    dir: PathBuf,
}

impl Ledger {
    pub fn open(dir: &Path, study: &str) -> Result<Self> {
        results::prepare_dir(dir)?;
        let ledger = Self {
            path: dir.join(study).with_extension("ledger"),
            dir: dir.into(),
        };
        ledger.load().map(|_| ledger)
    }

    pub fn stem(&self, key: &str) -> Result<Option<String>> {
        Ok(self.load()?.remove(key))
    }

    pub fn record(&self, key: &str, stem: &str) -> Result<()> {
        self.update(|runs| drop(runs.insert(key.into(), stem.into())))
    }

    pub fn forget(&self, keys: &[String]) -> Result<()> {
        self.update(|runs| runs.retain(|key, _| !keys.contains(key)))
    }

    fn load(&self) -> Result<BTreeMap<String, String>> {
        let read = || match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
            bytes => {
                let stored: Stored = serde_json::from_slice(&bytes?)?;
                ensure!(stored.format == FORMAT, "it is from a later release");
                Ok(stored.runs)
            }
        };
        let path = self.path.display();
        read()
            .with_context(|| format!("cannot resume from {path}; remove it to start again"))
            .map_err(usage)
    }

    fn update(&self, change: impl FnOnce(&mut BTreeMap<String, String>)) -> Result<()> {
        let lock = File::open(&self.dir)?;
        lock.lock()?;
        let mut runs = self.load()?;
        change(&mut runs);
        if runs.is_empty() && self.path.exists() {
            return Ok(fs::remove_file(&self.path)?);
        }
        let stored = Stored {
            format: FORMAT,
            runs,
        };
        results::save(&self.path, |file| {
            Ok(serde_json::to_writer_pretty(file, &stored)?)
        })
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
