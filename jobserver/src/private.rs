//! Files and folders that only their owner can use.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};

/// Opens a file for reading and appending, and creates it if need be.
pub fn open(path: &Path) -> Result<File> {
    let mut options = File::options();
    let file = options.create(true).read(true).append(true).mode(0o600);
    (file.open(path)).with_context(|| format!("cannot write {}", path.display()))
}

pub fn create_dir_all(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
