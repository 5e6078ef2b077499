//! Noticing that the server's files are gone or cannot be written.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};

use super::Server;
use super::paths::STEPS;
use super::store::DATABASE;
use crate::log;

impl Server {
    /// Without these files nothing can be recorded, and no job's end can be seen.
    pub fn require_files(&self) -> Result<()> {
        let dir = &self.paths.log_dir;
        for (path, inode) in [
            (dir.clone(), None),
            (dir.join(DATABASE), Some(self.database)),
            (dir.join(STEPS), None),
        ] {
            let is_gone = match path.metadata() {
                Ok(found) => inode.is_some_and(|inode| inode != found.ino()),
                // Other errors, such as those of a network's file system, may pass.
                Err(error) => error.kind() == ErrorKind::NotFound,
            };
            ensure!(
                !is_gone,
                "{} has been deleted or moved, so the server stops and leaves its running jobs to \
                 finish; put it back if you can, and start the server again",
                path.display()
            );
        }
        Ok(())
    }

    /// Takes the outcome of a pass, and logs a failure only when it is new.
    pub fn note_pass(&self, error: Option<&anyhow::Error>) {
        let latest = error.map(|error| format!("{error:#}"));
        let mut failure = self.failure.lock();
        if let Some(cause) = latest.as_ref().filter(|_| latest != *failure) {
            log::line(format_args!("Cannot move the jobs along: {cause}"));
        }
        *failure = latest;
    }

    /// Why the jobs' states may be out of date.
    pub fn trouble(&self) -> Option<String> {
        // A step runner that cannot record its job's end has no way to say so, hence this trial.
        let trial = tempfile::tempfile_in(self.paths.log_dir.join(STEPS));
        if let Err(error) = trial.and_then(|mut file| file.write_all(b"\n")) {
            return Some(format!(
                "cannot write in {}: {error}; until it can be written, jobs that have ended show \
                 as Running",
                self.paths.log_dir.display()
            ));
        }
        let cause = self.failure.lock().clone()?;
        Some(format!("the server cannot move the jobs along: {cause}"))
    }
}
