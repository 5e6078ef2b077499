//! Putting files on a host only when they differ.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::remote::{Cmd, Host, Shell};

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

/// Feeds `archive` to `receive`, as root, unless `is_current` succeeds.
pub fn unpack(
    host: &Host,
    title: &str,
    archive: &Path,
    is_current: &Cmd,
    receive: Cmd,
) -> Result<()> {
    super::step_unless(host.test(is_current)?, title, |_| {
        feed(host, archive, receive)
    })
}

pub fn feed(host: &Host, archive: &Path, receive: Cmd) -> Result<()> {
    let receive = receive.sudo().deadline(Duration::from_secs(3600));
    host.pipe(&receive, &mut File::open(archive)?, &mut io::sink())
}
