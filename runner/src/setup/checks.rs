//! What a host needs before setup may change it. Each check says what it found, and changes nothing.

use anyhow::{Result, bail, ensure};

use crate::error::Problem;
use crate::remote::{Cmd, Host, Shell};

/// The variable's value is its last byte.
const SECURE_BOOT_IS_ON: &str =
    "cat /sys/firmware/efi/efivars/SecureBoot-* | tail -c 1 | od -An -tu1 | grep -qw 1";
pub const WITHOUT_KERNEL: &str =
    "give only --host_dep --swap --create_vm, and run experiments with --stock";

pub fn sudo(host: &Host) -> Result<String> {
    let (name, user) = (host.name(), &host.endpoint().user);
    ensure!(
        host.output(&Cmd::new("true").sudo())?.status == 0,
        Problem::new(
            format!("{user} cannot use sudo on {name}"),
            format!("install sudo, and put `{user} ALL=(ALL) ALL` in /etc/sudoers.d/{user}"),
        )
    );
    Ok(format!("{user} has it"))
}

pub fn virtualization(host: &Host) -> Result<String> {
    let flag = Cmd::new("grep").args(["-m1", "-owE", "vmx|svm", "/proc/cpuinfo"]);
    match host.output(&flag)?.stdout.lines().last() {
        Some("vmx") => Ok("Intel VT-x".into()),
        Some("svm") => Ok("AMD-V".into()),
        _ => bail!(Problem::new(
            format!("{} has no virtualization, so KVM cannot run", host.name()),
            "enable VT-x or SVM in the firmware, or use `lab` as the host",
        )),
    }
}

pub fn secure_boot(host: &dyn Shell) -> Result<String> {
    ensure!(
        !host.test(&Cmd::script(SECURE_BOOT_IS_ON))?,
        Problem::new(
            format!(
                "Secure Boot on {} would reject 0sim's modules and its kernel",
                host.name()
            ),
            format!("turn it off in the firmware, or {WITHOUT_KERNEL}"),
        )
    );
    Ok("off".into())
}
