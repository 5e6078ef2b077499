//! `runner teardown`: undoing setup. Results and packages stay.

use std::time::Duration;

use anyhow::Result;
use formats::paths::{RESULTS, ROOT};

use super::system::System;
use super::{checks, host_kernel, host_modules, probe, swap};
use crate::remote::{Cmd, Shell};
use crate::target::Target;
use crate::ui;

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let host = self.target.connect_existing()?;
        let system = System::of(&host)?;
        checks::sudo(&host)?;
        probe::require_no_guests(&host, "pull the host from under it")?;

        // Before the reboot, after which a volume can take a while to appear.
        ui::step("Removing swap space", |_| swap::remove(&host))?;
        ui::step("Removing the modules", |_| host_modules::remove(&host))?;
        let host = host_kernel::remove(host, &system)?;
        ui::step("Removing the guest and snapshots", |_| {
            let remove = Cmd::new("rm").args(["-rf", "--one-file-system", ROOT, "/run/0sim"]);
            host.run(&remove.sudo().deadline(Duration::from_secs(1800)))
        })?;
        let name = host.name();
        ui::note(format_args!(
            "{name} has nothing of 0sim left but its packages and ~/{RESULTS}"
        ));
        Ok(())
    }
}
