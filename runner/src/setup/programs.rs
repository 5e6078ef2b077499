//! The supervisor and the agent, which must always match the runner.

use std::io::Cursor;

use anyhow::Result;
use cpio::NewcBuilder;
use formats::paths;

use super::files::{self, HostFile};
use crate::programs::{AGENT, SUPERVISOR};
use crate::remote::Host;

/// Brings both programs up to date. It costs one command when they already are.
pub fn install(host: &Host) -> Result<()> {
    let supervisor = HostFile {
        path: paths::SUPERVISOR,
        contents: SUPERVISOR,
        mode: 0o755,
    };
    let agent = HostFile {
        path: paths::AGENT,
        contents: AGENT,
        mode: 0o755,
    };
    let initramfs = HostFile {
        path: paths::GUEST_INITRAMFS,
        contents: &initramfs()?,
        mode: 0o644,
    };
    files::install(host, &[supervisor, agent, initramfs])
}

fn initramfs() -> Result<Vec<u8>> {
    let console = NewcBuilder::new("dev/console").rdev_major(5).rdev_minor(1);
    let entries = [
        (NewcBuilder::new("dev").mode(0o040_755), &[][..]),
        (console.mode(0o020_600), &[]),
        (NewcBuilder::new("init").mode(0o100_755), AGENT),
    ];
    let entries = entries.map(|(header, contents)| (header, Cursor::new(contents)));
    Ok(cpio::write_cpio(entries.into_iter(), Vec::new())?)
}
