//! The supervisor and the agent, which must always match the runner.

use anyhow::Result;
use formats::paths;

use super::files::{self, HostFile};
use crate::programs::{AGENT, SUPERVISOR, initramfs};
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
