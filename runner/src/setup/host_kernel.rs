//! Installing the patched kernel: booted once on trial, and made the default only if it answers.

use std::fs::{self, File};
use std::io;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::size::MIB;
use indicatif::HumanBytes;

use super::kernel_choice::HostKernel;
use super::system::{Family, System};
use super::{checks, files, host_modules, interfaces, probe, trial};
use crate::error::Problem;
use crate::kernel::Kernel;
use crate::remote::{Cmd, Host, Shell};
use crate::ui;

/// Room for the image, which is under 20 MiB.
const IMAGE_BYTES: u64 = 32 * MIB;
const LIMIT: Duration = Duration::from_secs(1800);

/// Removes our earlier kernels, except `$1` and any that GRUB has been told to boot.
const REMOVE_EARLIER: &str = r#"
    for image in /boot/vmlinuz-*-0sim-*; do
        release=${image#/boot/vmlinuz-}
        if [ -e "$image" ] && [ "$release" != "$1" ] && ! grep -qF "$release" /boot/grub*/grubenv
        then
            rm -rf /boot/loader/entries/*-"$release".conf "$image" "/boot/config-$release" \
                "/boot/initrd.img-$release" "/boot/initramfs-$release.img" "/lib/modules/$release"
        fi
    done
"#;
const INSTALL_MODULES: &str = r#"
    tar --extract --no-overwrite-dir --directory /lib/modules
    depmod "$1"
"#;
/// The distribution's newest kernel.
const NEWEST_OTHER: &str =
    "ls /boot | sed -n s/^vmlinuz-//p | grep -v -e -0sim- -e ^0-rescue | sort -V | tail -n 1";

/// Finds the reasons to refuse that do not depend on the kernel, so before it is built.
pub fn check_host(host: &Host, system: &System) -> Result<()> {
    // A host that runs one of our kernels has passed before, and may need no other.
    if !is_ours(&probe::boot(host)?.release) {
        system.boot_loader().check(host)?;
        checks::secure_boot(host)?;
        boot_space(host, system)?;
    }
    Ok(())
}

/// Finds the rest, without changing the host.
pub fn check(host: &Host, system: &System, kernel: &Kernel) -> Result<()> {
    if probe::boot(host)?.release == kernel.release {
        return Ok(());
    }
    system.boot_loader().check(host)?;
    boot_space(host, system)?;
    probe::require_no_guests(host, "reboot it")
}

pub fn boot_space(host: &Host, system: &System) -> Result<String> {
    let initramfs = system.initramfs(&probe::boot(host)?.release);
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

pub fn is_ours(release: &str) -> bool {
    release.contains("-0sim-")
}

pub fn newest_other(host: &Host) -> Result<String> {
    let release = host.run(&Cmd::script(NEWEST_OTHER).sudo())?;
    ensure!(
        !release.is_empty(),
        "{} has no kernel but 0sim's; install its distribution's first",
        host.name()
    );
    Ok(release.trim().into())
}

/// Goes back to the distribution's kernel, and removes ours.
pub fn remove(mut host: Host, system: &System) -> Result<Host> {
    let loader = system.boot_loader();
    let mut running = probe::boot(&host)?.release;
    if is_ours(&running) {
        let (name, other) = (host.name().to_owned(), newest_other(&host)?);
        host = ui::step(format_args!("Rebooting into {other}"), |_| {
            loader.relist(&host, &running)?;
            loader.boot_once(&host, &other, "", &running)?;
            let (host, after) = trial::reboot(host, Duration::ZERO)?;
            ensure!(
                after.release == other,
                "{other} did not boot, so {name} keeps 0sim's kernel"
            );
            Ok(host)
        })?;
        running = other;
    }
    ui::step("Removing the kernel", |_| {
        let ours = Cmd::script("ls /boot/vmlinuz-*-0sim-*").sudo();
        if host.output(&ours)?.status == 0 {
            loader.relist(&host, &running)?;
            host.run(&Cmd::script(REMOVE_EARLIER).arg(&running).sudo())?;
        }
        interfaces::unpin(&host)?;
        loader.restore(&host)
    })?;
    Ok(host)
}

pub fn install(host: Host, system: &System, new: &HostKernel, time: Duration) -> Result<Host> {
    let (loader, release) = (system.boot_loader(), &new.kernel.release);
    let title = format!("Installing the kernel {release}");
    let running = probe::boot(&host)?.release;
    if running == *release {
        // An earlier setup may have been cut off between the trial and its confirmation.
        if !loader.is_default(&host, release)? {
            loader.relist(&host, release)?;
            loader.boot_always(&host, release)?;
        }
        trial::confirm(&host)?;
        super::already_done(title);
        return Ok(host);
    }

    ui::step(title, |_| {
        // A distribution boots its newest kernel, and must not take the new one for that.
        if !loader.is_default(&host, &running)? {
            loader.relist(&host, &running)?;
        }
        new.remember(&host)?;
        interfaces::pin(&host)?;
        copy_files(&host, system, new, &running)?;
        loader.relist(&host, &running)
    })?;
    ui::step("Booting it on trial", |_| {
        trial::run(host, loader, release, time)
    })
}

fn copy_files(host: &Host, system: &System, new: &HostKernel, running: &str) -> Result<()> {
    let HostKernel { kernel, distro } = new;
    let release = &kernel.release;
    host.run(&Cmd::script(REMOVE_EARLIER).arg(running).sudo())?;
    let install = Cmd::script(INSTALL_MODULES).arg(release).sudo();
    let modules = &mut File::open(kernel.modules())?;
    host.pipe(&install.deadline(LIMIT), modules, &mut io::sink())?;
    // `--kernel_config` can make modules of what is usually built in.
    files::install(host, &[host_modules::LOAD_AT_BOOT])?;
    let config = fs::read(kernel.config())?;
    host.write_as_root(&format!("/boot/config-{release}"), &config, 0o644)?;

    let (old, new) = (system.initramfs(running), system.initramfs(release));
    let initramfs = match (distro, &system.family) {
        // The guests' kernel has its drivers built in, so any initramfs serves it.
        (None, _) => Cmd::script(r#"if [ -e "$1" ]; then cp "$1" "$2"; fi"#).args([old, new]),
        (_, Family::RedHat) => Cmd::new("dracut").args(["--force", &new, release]),
        _ => Cmd::new("update-initramfs").args(["-c", "-k", release]),
    };
    host.run(&initramfs.alone().deadline(LIMIT))?;
    // Last, since this is the file that puts a kernel in GRUB's menu.
    let image = fs::read(kernel.image())?;
    host.write_as_root(&format!("/boot/vmlinuz-{release}"), &image, 0o644)
}
