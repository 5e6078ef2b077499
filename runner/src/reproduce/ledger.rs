//! Which run was started for each command line, so that a reproduction can be resumed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::error::usage;
use crate::plot::save;

const FORMAT: u32 = 1;
const NAME: &str = "reproduce.ledger";

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// The stem of the latest run of each line.
    runs: BTreeMap<String, String>,
}

pub struct Ledger {
    path: PathBuf,
    stored: Stored,
    _lock: File,
}

impl Ledger {
    /// Takes the ledger of a results folder for this process.
    pub fn open(dir: &Path) -> Result<Self> {
        let (path, _lock) = (dir.join(NAME), File::open(dir)?);
        if _lock.try_lock().is_err() {
            return Err(usage(format_args!(
                "another `runner reproduce` is using {}; choose another --results_dir",
                dir.display()
            )));
        }
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Stored {
                format: FORMAT,
                runs: BTreeMap::new(),
            }),
            bytes => {
                let stored: Stored = serde_json::from_slice(&bytes?)?;
                ensure!(stored.format == FORMAT, "it is from a later release");
                Ok(stored)
            }
        };
        let stored = (read().with_context(|| {
            format!(
                "cannot resume from {}; remove it to start again",
                path.display()
            )
        }))
        .map_err(usage)?;
        Ok(Self {
            path,
            stored,
            _lock,
        })
    }

    pub fn stem(&self, line: &str) -> Option<&str> {
        self.stored.runs.get(line).map(String::as_str)
    }

    pub fn record(&mut self, line: &str, stem: &str) -> Result<()> {
        self.stored.runs.insert(line.into(), stem.into());
        save(&self.path, |file| {
            serde_json::to_writer_pretty(&mut *file, &self.stored)?;
            Ok(file.sync_all()?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_outlasts_its_one_holder_and_is_never_overwritten_unread() {
        let dir = tempfile::tempdir().unwrap();
        let mut first = Ledger::open(dir.path()).unwrap();
        first.record("line", "stem").unwrap();
        assert!(Ledger::open(dir.path()).is_err());

        let copy = tempfile::tempdir().unwrap();
        fs::copy(&first.path, copy.path().join(NAME)).unwrap();
        assert_eq!(
            Ledger::open(copy.path()).unwrap().stem("line"),
            Some("stem")
        );

        let later = tempfile::tempdir().unwrap();
        fs::write(later.path().join(NAME), r#"{"format": 2, "runs": {}}"#).unwrap();
        assert!(Ledger::open(later.path()).is_err());
    }
}
