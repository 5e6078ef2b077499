//! Questions about a host. None changes it.

use anyhow::{Context, Result, ensure};

use crate::remote::{Cmd, Host};

/// Checks that setup can work on this host, and returns its Debian suite.
pub fn debian_suite(host: &Host) -> Result<String> {
    let name = host.name();
    let script = r#". /etc/os-release; echo "$(uname -m) $ID ${VERSION_CODENAME:-unknown}""#;
    let system = host.run(&Cmd::script(script))?;
    let system = system.lines().last().unwrap_or_default();
    let suite = (system.strip_prefix("x86_64 debian "))
        .with_context(|| format!("{name} is {system}; setup needs Debian on x86_64"))?;

    let user = &host.endpoint().user;
    ensure!(
        host.output(&Cmd::new("true").sudo())?.status == 0,
        "{user} needs sudo without a password on {name}. Install sudo, and put \
         `{user} ALL=(ALL) NOPASSWD: ALL` in /etc/sudoers.d/{user}"
    );
    Ok(suite.into())
}

/// The running kernel, and an identifier that changes at every boot.
#[derive(Debug, PartialEq, Eq)]
pub struct Boot {
    pub release: String,
    pub id: String,
}

pub fn boot(host: &Host) -> Result<Boot> {
    let files = [
        "/proc/sys/kernel/osrelease",
        "/proc/sys/kernel/random/boot_id",
    ];
    let text = host.run(&Cmd::new("cat").args(files))?;
    let (release, id) = (text.trim().split_once('\n')).context("cannot read the boot id")?;
    let (release, id) = (release.into(), id.into());
    Ok(Boot { release, id })
}

/// Free bytes where `path` is, or would be.
pub fn free_bytes(host: &Host, path: &str) -> Result<u64> {
    let script = r#"
        path=$1
        until [ -e "$path" ]; do path=$(dirname "$path"); done
        df --block-size=1 --output=avail "$path" | tail -n 1
    "#;
    Ok(host.run(&Cmd::script(script).arg(path))?.trim().parse()?)
}

/// Refuses to go on with something that would wreck a running virtual machine.
pub fn require_no_guests(host: &Host, action: &str) -> Result<()> {
    let search = Cmd::script("cat /proc/[0-9]*/comm 2>/dev/null | grep -q ^qemu-");
    ensure!(
        !host.test(&search.sudo())?,
        "a virtual machine is running on {}, and setup would {action}. Try again when it has ended",
        host.name()
    );
    Ok(())
}
