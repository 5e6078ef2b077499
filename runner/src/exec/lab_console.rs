//! A lab that crashes can tell nobody, but its console is a file on the workstation.

use std::fs;
use std::path::{Path, PathBuf};

use formats::kernel;

use crate::lab::Lab;
use crate::target::HostName;

pub const EXTENSION: &str = "lab_console";

pub struct LabConsole {
    path: PathBuf,
    /// How much it had said before we came.
    start: usize,
}

impl LabConsole {
    pub fn of(host: &HostName) -> Option<Self> {
        let HostName::Lab(name) = host else {
            return None;
        };
        let path = Lab::named(name).ok()?.console();
        let start = fs::metadata(&path).ok()?.len().try_into().ok()?;
        Some(Self { path, start })
    }

    /// Keeps a copy, since the lab's next start empties it, and adds any crash to `error`.
    pub fn explain(&self, error: anyhow::Error, copy: &Path) -> anyhow::Error {
        let Ok(console) = fs::copy(&self.path, copy).and_then(|_| fs::read(copy)) else {
            return error;
        };
        let since = String::from_utf8_lossy(console.get(self.start..).unwrap_or(&console));
        match kernel::crash(&since) {
            Some(crash) => error.context(format!(
                "the lab crashed ({crash}), and its console is in {}",
                copy.display()
            )),
            None => error,
        }
    }
}
