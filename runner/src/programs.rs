//! The static programs that run away from the workstation.

use std::io::Cursor;

use anyhow::Result;
use cpio::NewcBuilder;

/// Owns a run on the host.
pub static SUPERVISOR: &[u8] = include_bytes!(concat!(env!("PROGRAMS_DIR"), "/supervisor"));

/// The guest's init.
pub static AGENT: &[u8] = include_bytes!(concat!(env!("PROGRAMS_DIR"), "/agent"));

/// What a guest boots into: the agent as `/init`.
pub fn initramfs() -> Result<Vec<u8>> {
    let console = NewcBuilder::new("dev/console").rdev_major(5).rdev_minor(1);
    let entries = [
        (NewcBuilder::new("dev").mode(0o040_755), &[][..]),
        (console.mode(0o020_600), &[]),
        (NewcBuilder::new("init").mode(0o100_755), AGENT),
    ];
    let entries = entries.map(|(header, contents)| (header, Cursor::new(contents)));
    Ok(cpio::write_cpio(entries.into_iter(), Vec::new())?)
}
