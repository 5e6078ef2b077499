//! Booting a kernel once, so that the host comes back by itself unless the kernel answers.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::boot_loader::BootLoader;
use super::post_mortem;
use super::probe::{self, Boot};
use crate::remote::{Cmd, Host, Output, Shell};
use crate::wait;

pub const USUAL_TIME: Duration = Duration::from_secs(10 * 60);
/// A large server can spend ten minutes in its firmware, and a failed trial boots twice.
const FIRMWARE_LIMIT: Duration = Duration::from_secs(25 * 60);

/// What a kernel on trial is given. The last takes the watchdog's time.
pub const ARGUMENTS: [&str; 4] = [
    "oops=panic",
    "softlockup_panic=1",
    "softdog.soft_active_on_boot=1",
    "softdog.soft_margin",
];

/// Closing the device after a `V` stops the watchdog. A stall must not end the host's work either,
/// unless its own settings say so.
const DISARM: &str = r#"
    grep -q softdog.soft_active_on_boot /proc/cmdline || exit 0
    if uname -r | grep -qF -e -0sim-; then printf V > /dev/watchdog; fi
    for setting in kernel/softlockup_panic kernel/panic_on_oops; do
        echo 0 > /proc/sys/$setting
        /lib/systemd/systemd-sysctl --prefix $setting
    done
"#;

/// Makes `release` the default if it answers within `time` of its start.
pub fn run(host: Host, loader: &dyn BootLoader, release: &str, time: Duration) -> Result<Host> {
    let arguments = format!("{}={}", ARGUMENTS.join(" "), time.as_secs());
    loader.boot_once(&host, release, &arguments, &probe::boot(&host)?.release)?;
    let (host, after) = reboot(host, time)?;
    if after.release == release {
        loader.boot_always(&host, release)?;
        return confirm(&host).map(|()| host);
    }

    // Only GRUB's fallback gives the trial's arguments to another kernel.
    let fell_back = host.test(&Cmd::new("grep").args(["-qF", &arguments, "/proc/cmdline"]))?;
    confirm(&host)?;
    let (cause, log) = if fell_back {
        ("could not be loaded", String::new())
    } else {
        post_mortem::examine(&host, release, time)?
    };
    bail!(
        "the new kernel {cause}, and {} is back on {}. Its console shows more; a missing driver \
         can be added with --kernel_config\n{log}",
        host.name(),
        after.release,
    )
}

/// Lets the running kernel stay.
pub fn confirm(host: &Host) -> Result<()> {
    host.run(&Cmd::script(DISARM).sudo()).map(drop)
}

/// Waits for the firmware, and `more` beyond that.
pub fn reboot(host: Host, more: Duration) -> Result<(Host, Boot)> {
    let (endpoint, before) = (host.endpoint().clone(), probe::boot(&host)?);
    // The link may close before the command reports back, so only a refusal counts.
    let reboot = Cmd::new("reboot").sudo().deadline(Duration::from_secs(30));
    if let Ok(Output {
        status: 1, stderr, ..
    }) = host.output(&reboot)
    {
        bail!("cannot reboot: {}", stderr.trim());
    }
    drop(host);

    // Even a refused login may pass here: hosts turn users away while they stop and start.
    let look = || {
        let host = Host::connect(endpoint.clone())?;
        let after = probe::boot(&host)?;
        ensure!(after.id != before.id, "it has not gone down");
        Ok((host, after))
    };
    let name = &endpoint.name;
    wait::until(name, FIRMWARE_LIMIT + more, || Ok(look().into())).with_context(|| {
        format!("{name} has not come back; reset it, and it boots its default kernel")
    })
}
