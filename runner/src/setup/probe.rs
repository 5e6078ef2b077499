//! Questions about a host. None changes it.

use anyhow::{Context, Result, ensure};

use crate::error::Problem;
use crate::remote::{Cmd, Host, Shell};

/// The running kernel, and an identifier that changes at every boot.
#[derive(Debug, PartialEq, Eq)]
pub struct Boot {
    pub release: String,
    pub id: String,
}

pub fn boot(host: &dyn Shell) -> Result<Boot> {
    let files = [
        "/proc/sys/kernel/osrelease",
        "/proc/sys/kernel/random/boot_id",
    ];
    let text = host.run(&Cmd::new("cat").args(files))?;
    let (release, id) = (text.trim().split_once('\n')).context("cannot read the boot id")?;
    let (release, id) = (release.into(), id.into());
    Ok(Boot { release, id })
}

/// Free bytes where `path` is, or would be. A file system that is out of inodes has none.
pub fn free_bytes(host: &Host, path: &str) -> Result<u64> {
    let script = r#"
        path=$1
        until [ -e "$path" ]; do path=$(dirname "$path"); done
        df --block-size=1 --output=avail,itotal,iavail "$path" | tail -n 1 | {
            read -r bytes inodes free_inodes
            if [ "$inodes" != 0 ] && [ "$free_inodes" = 0 ]; then echo 0; else echo "$bytes"; fi
        }
    "#;
    Ok(host.run(&Cmd::script(script).arg(path))?.trim().parse()?)
}

/// Refuses to go on with something that would wreck a running virtual machine.
pub fn require_no_guests(host: &Host, action: &str) -> Result<()> {
    // Each virtual machine holds its vendor's module, whichever program runs it. So does
    // loading the module, which a host that has just booted may still be doing.
    let search = Cmd::script(
        "is_held() { cat /sys/module/kvm_*/refcnt 2> /dev/null | grep -qvx 0; }
        cat /proc/[0-9]*/comm 2> /dev/null | grep -q ^qemu- || { is_held && sleep 5 && is_held; }",
    );
    ensure!(
        !host.test(&search.sudo())?,
        Problem::new(
            format!("{} is busy with a virtual machine", host.name()),
            format!("wait for it to end, so as not to {action}"),
        )
    );
    Ok(())
}
