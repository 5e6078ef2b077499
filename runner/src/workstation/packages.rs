//! Installing the packages that the workstation lacks.

use std::path::Path;

use anyhow::{Result, ensure};

use super::cache;
use super::tool::{Tool, command};
use crate::ui;

/// Makes sure that these Debian packages are installed. On a system without dpkg it is left to
/// each missing program to say so.
pub fn require(packages: &[&str]) -> Result<()> {
    if !Path::new("/var/lib/dpkg/status").exists() {
        return Ok(());
    }
    let known = command("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .run()?;
    let mut missing = packages.to_vec();
    for line in known.lines() {
        missing.retain(|&package| line.strip_suffix(" installed") != Some(package));
    }
    if missing.is_empty() {
        return Ok(());
    }

    let list = missing.join(" ");
    let is_root = rustix::process::geteuid().is_root();
    let may_install = match ui::confirm(format_args!("This machine needs {list}. Install?"))? {
        // Any password is asked for now, before a progress bar covers the prompt.
        Some(agreed) => agreed && (is_root || command("sudo").arg("-v").run().is_ok()),
        None => is_root || command("sudo").args(["-n", "true"]).run().is_ok(),
    };
    ensure!(
        may_install,
        "this machine lacks packages; run `sudo apt-get install --no-install-recommends {list}`"
    );

    let apt_get = || {
        let mut apt_get = command(if is_root { "env" } else { "sudo" });
        apt_get.args((!is_root).then_some(["-n", "env"]).into_iter().flatten());
        apt_get.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes"]);
        apt_get.args(["-o", "DPkg::Lock::Timeout=600"]);
        apt_get
    };
    let log = cache::shelf("logs")?.join("apt.log");
    // apt waits for dpkg's lock, but not for its own.
    let _lock = cache::lock(&log)?;
    ui::step(format_args!("Installing {list}"), |step| {
        // An unrelated repository may be broken while the ones that matter are not.
        if let Err(error) = apt_get().arg("update").run_logged(&log, step) {
            ui::warn(format_args!("{error:#}"));
        }
        apt_get()
            .args(["install", "--no-install-recommends"])
            .args(&missing)
            .run_logged(&log, step)
    })
}
