//! Installing the patched kernel: booted once on trial, and made the default only if it answers.

use std::fs::File;
use std::io;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::size::MIB;
use indicatif::HumanBytes;

use super::grub::{self, Menu};
use super::probe::{self, Problem};
use super::{checks, drivers, trial};
use crate::kernel::Kernel;
use crate::remote::{Cmd, Host};
use crate::ui;

/// Room for the image, which is under 10 MiB unless options are added.
const IMAGE_BYTES: u64 = 32 * MIB;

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

/// The distribution's newest kernel.
const NEWEST_OTHER: &str =
    "ls /boot | sed -n s/^vmlinuz-//p | grep -vF -e -0sim- | sort -V | tail -n 1";

/// Finds the reasons to refuse that do not depend on the kernel, so before it is built.
pub fn check_host(host: &Host) -> Result<()> {
    // A host that runs one of our kernels has passed before, and may need no other.
    if !is_ours(&probe::boot(host)?.release) {
        grub::check(host)?;
        checks::secure_boot(host)?;
        boot_space(host)?;
    }
    Ok(())
}

/// Finds the rest, without changing the host.
pub fn check(host: &Host, kernel: &Kernel, new_swap: &[&str]) -> Result<()> {
    if probe::boot(host)?.release == kernel.release {
        return Ok(());
    }
    grub::check(host)?;
    boot_space(host)?;
    drivers::check(host, kernel, new_swap)?;
    probe::require_no_guests(host, "reboot it")
}

pub fn boot_space(host: &Host) -> Result<String> {
    let initramfs = format!("/boot/initrd.img-{}", probe::boot(host)?.release);
    let size = host.output(&Cmd::new("stat").args(["--format=%s", &initramfs]))?;
    let needed = size.stdout.trim().parse().unwrap_or(0) + IMAGE_BYTES;
    let free = probe::free_bytes(host, "/boot")?;
    ensure!(
        free >= needed,
        Problem::new(
            format!("/boot on {} needs {} free", host.name(), HumanBytes(needed)),
            "remove a kernel that it no longer uses",
        )
    );
    Ok(format!("{} free", HumanBytes(free)))
}

fn is_ours(release: &str) -> bool {
    release.contains("-0sim-")
}

/// Goes back to the distribution's kernel, and removes ours.
pub fn remove(mut host: Host) -> Result<Host> {
    let mut running = probe::boot(&host)?.release;
    if is_ours(&running) {
        let other = host.run(&Cmd::script(NEWEST_OTHER))?;
        let (name, other) = (host.name().to_owned(), other.trim());
        ensure!(
            !other.is_empty(),
            "{name} has no kernel but 0sim's; install linux-image-amd64 first"
        );
        host = ui::step(format_args!("Rebooting into {other}"), |_| {
            Menu::rebuild(&host, &running)?.boot_once(&host, other, "")?;
            let (host, after) = trial::reboot(host, Duration::ZERO)?;
            ensure!(
                after.release == other,
                "{other} did not boot, so nothing was removed from {name}"
            );
            Ok(host)
        })?;
        running = other.into();
    }
    ui::step("Removing the kernel", |_| {
        let ours = Cmd::script("ls /boot/vmlinuz-*-0sim-*");
        if host.output(&ours)?.status == 0 {
            Menu::rebuild(&host, &running)?;
            host.run(&Cmd::script(REMOVE_EARLIER).arg(&running).sudo())?;
        }
        grub::restore(&host)
    })?;
    Ok(host)
}

pub fn install(host: Host, kernel: &Kernel, trial_time: Duration) -> Result<Host> {
    let release = &kernel.release;
    let title = format!("Installing the kernel {release}");
    let before = probe::boot(&host)?;
    if before.release == *release {
        // An earlier setup may have been cut off between the trial and its confirmation.
        if !grub::is_default(&host, release)? {
            Menu::rebuild(&host, release)?.boot_always(&host, release)?;
        }
        trial::confirm(&host)?;
        super::already_done(title);
        return Ok(host);
    }

    let menu = ui::step(title, |_| {
        copy_files(&host, kernel, &before.release)?;
        Menu::rebuild(&host, &before.release)
    })?;
    ui::step("Booting it on trial", |_| {
        trial::run(host, &menu, release, trial_time)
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
