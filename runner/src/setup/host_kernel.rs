//! Installing the patched kernel: booted once on trial, and made the default only if it answers.

use std::fs::File;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::size::MIB;

use super::drivers;
use super::grub::{self, Menu};
use super::probe::{self, Boot};
use crate::kernel::Kernel;
use crate::remote::{Cmd, Host};
use crate::{ui, wait};

/// A large server can spend ten minutes in its firmware, and a failed trial boots twice.
const REBOOT_LIMIT: Duration = Duration::from_secs(25 * 60);

/// The variable's value is its last byte.
const SECURE_BOOT_IS_ON: &str =
    "cat /sys/firmware/efi/efivars/SecureBoot-* | tail -c 1 | od -An -tu1 | grep -qw 1";

/// Removes our earlier kernels, except `$1` and any that GRUB has been told to boot.
const REMOVE_EARLIER: &str = r#"
    for image in /boot/vmlinuz-*-0sim-*; do
        release=${image#/boot/vmlinuz-}
        if [ -e "$image" ] && [ "$release" != "$1" ] && ! grep -qF "$release" /boot/grub/grubenv
        then
            rm -rf "$image" "/boot/initrd.img-$release" "/boot/config-$release" \
                "/lib/modules/$release"
        fi
    done
"#;

/// The new kernel `$2` has its drivers built in, so the initramfs of `$1` serves it too.
const INSTALL_MODULES_AND_INITRAMFS: &str = r#"
    tar --extract --no-overwrite-dir --directory /lib/modules
    depmod "$2"
    if [ -e "/boot/initrd.img-$1" ]; then cp "/boot/initrd.img-$1" "/boot/initrd.img-$2"; fi
"#;

/// Finds any reason to refuse, without changing the host.
pub fn check(host: &Host, kernel: &Kernel, new_swap: &[&str]) -> Result<()> {
    let (name, running) = (host.name(), probe::boot(host)?.release);
    if running == kernel.release {
        return Ok(());
    }
    grub::check(host)?;
    drivers::check(host, kernel, new_swap)?;
    ensure!(
        !host.test(&Cmd::script(SECURE_BOOT_IS_ON))?,
        "Secure Boot on {name} would reject the kernel; turn it off in the firmware"
    );

    let stat = Cmd::new("stat").args(["--format=%s", &format!("/boot/initrd.img-{running}")]);
    let initramfs: u64 = host.output(&stat)?.stdout.trim().parse().unwrap_or(0);
    let needed = initramfs + kernel.image().metadata()?.len() + MIB;
    ensure!(
        probe::free_bytes(host, "/boot")? >= needed,
        "/boot on {name} needs {}M free; remove a kernel that it no longer uses",
        needed.div_ceil(MIB)
    );
    probe::require_no_guests(host, "reboot it")
}

pub fn install(host: Host, kernel: &Kernel) -> Result<Host> {
    let release = &kernel.release;
    let title = format!("Installing the kernel {release}");
    let before = probe::boot(&host)?;
    if before.release == *release {
        // An earlier setup may have been cut off between the trial and its confirmation.
        if !grub::is_default(&host, release)? {
            Menu::rebuild(&host, release)?;
        }
        super::already_done(title);
        return Ok(host);
    }

    let menu = ui::step(title, |_| {
        copy_files(&host, kernel, &before.release)?;
        Menu::rebuild(&host, &before.release)
    })?;
    ui::step("Booting it on trial", |_| {
        menu.boot_once(&host, release)?;
        let (host, after) = reboot(host, &before)?;
        ensure!(
            after.release == *release,
            "the new kernel did not boot, and {} is back on {}. Its console shows why; a missing \
             driver can be added with --kernel_config",
            host.name(),
            after.release
        );
        menu.boot_always(&host, release)?;
        Ok(host)
    })
}

fn copy_files(host: &Host, kernel: &Kernel, running: &str) -> Result<()> {
    let release = &kernel.release;
    host.run(&Cmd::script(REMOVE_EARLIER).arg(running).sudo())?;
    let install = Cmd::script(INSTALL_MODULES_AND_INITRAMFS).args([running, release]);
    let install = install.sudo().deadline(Duration::from_secs(1800));
    host.pipe(
        &install,
        &mut File::open(kernel.modules())?,
        &mut io::sink(),
    )?;
    host.upload_as_root(&kernel.config(), &format!("/boot/config-{release}"))?;
    // Last, since this is the file that puts a kernel in GRUB's menu.
    host.upload_as_root(&kernel.image(), &format!("/boot/vmlinuz-{release}"))
}

fn reboot(host: Host, before: &Boot) -> Result<(Host, Boot)> {
    let endpoint = host.endpoint().clone();
    // The link may close before the command reports back, so only a refusal counts.
    let reboot = Cmd::new("reboot").sudo().deadline(Duration::from_secs(30));
    if let Ok(output) = host.output(&reboot) {
        ensure!(
            output.status != 1,
            "cannot reboot: {}",
            output.stderr.trim()
        );
    }
    drop(host);

    // Even a refused login may pass here: hosts turn users away while they stop and start.
    let look = || {
        let host = Host::connect(endpoint.clone())?;
        let after = probe::boot(&host)?;
        ensure!(after.id != before.id, "it has not gone down");
        Ok((host, after))
    };
    wait::until(&endpoint.name, REBOOT_LIMIT, || Ok(look().into())).with_context(|| {
        let (name, old) = (&endpoint.name, &before.release);
        format!("{name} has not come back; reset it, and it will boot {old} again")
    })
}
