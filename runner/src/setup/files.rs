//! Putting files on a host only when they differ.

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::remote::{Cmd, Host};

pub struct HostFile<'a> {
    pub path: &'a str,
    pub contents: &'a [u8],
    pub mode: u32,
}

/// Writes those of `files` that the host lacks, as root.
pub fn install(host: &Host, files: &[HostFile]) -> Result<()> {
    let paths = files.iter().map(|file| file.path);
    // It fails if a file is absent, but still lists the rest.
    let sums = host.output(&Cmd::new("sha256sum").args(paths))?.stdout;
    for file in files {
        let wanted = format!("{:x}  {}", Sha256::digest(file.contents), file.path);
        if !sums.lines().any(|line| line == wanted) {
            host.write_as_root(file.path, file.contents, file.mode)?;
        }
    }
    Ok(())
}
