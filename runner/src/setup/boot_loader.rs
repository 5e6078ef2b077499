//! Choosing which kernel a host boots: every time, or just once.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::checks::WITHOUT_KERNEL;
use crate::error::Problem;
use crate::remote::{Cmd, Shell};

/// A copy of GRUB's variables from before the first change.
pub const VARIABLES_AS_FOUND: &str = "/var/lib/0sim/grubenv";
pub const MENU_LIMIT: Duration = Duration::from_secs(900);

const LAYERS: &str = r#"
    dir=$(dirname "$(readlink -m "$2")")
    "$1" --target=abstraction "$dir"
    "$1" --target=fs "$dir"
"#;

pub trait BootLoader {
    /// Checks that it can boot a kernel once, and says what it is.
    fn check(&self, host: &dyn Shell) -> Result<String>;

    /// Lists the kernels that are in `/boot`. At no moment is any but `default` the one to boot.
    fn relist(&self, host: &dyn Shell, default: &str) -> Result<()>;

    /// `default` is the kernel to fall back on.
    fn boot_once(&self, host: &dyn Shell, release: &str, args: &str, default: &str) -> Result<()>;

    fn boot_always(&self, host: &dyn Shell, release: &str) -> Result<()>;

    fn is_default(&self, host: &dyn Shell, release: &str) -> Result<bool>;

    /// Takes out whatever the others have put in, once our kernels are gone.
    fn restore(&self, host: &dyn Shell) -> Result<()>;
}

/// GRUB boots an entry once by erasing the request from the file `variables` as it boots.
pub fn require_writable(host: &dyn Shell, probe: &str, variables: &str) -> Result<()> {
    let layers = host.run(&Cmd::script(LAYERS).args([probe, variables]).sudo())?;
    let layers: Vec<_> = layers.split_whitespace().collect();
    let (name, stack) = (host.name(), layers.join(", "));
    ensure!(
        matches!(layers[..], ["ext2" | "xfs" | "fat"]),
        Problem::new(
            format!(
                "GRUB cannot write to /boot on {name} ({stack}), so a failed trial would repeat for ever"
            ),
            format!("move /boot to a plain partition, or {WITHOUT_KERNEL}"),
        )
    );
    Ok(())
}
