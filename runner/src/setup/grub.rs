//! Choosing which kernel GRUB boots: every time, or just once.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::checks::WITHOUT_KERNEL;
use super::probe::Problem;
use crate::remote::{Cmd, Host};

const SETTINGS_FILE: &str = "/etc/default/grub.d/zz-0sim.cfg";
/// `panic=` turns a failed trial into a reboot, and so into the default kernel.
const SETTINGS: &str = r#"# Written by 0sim, which chooses the kernel with grub-set-default.
GRUB_DEFAULT=saved
GRUB_SAVEDEFAULT=false
GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX panic=10 \$zerosim_arguments"
"#;
const SCRIPT_FILE: &str = "/etc/grub.d/09_0sim";
const SCRIPT: &str = r#"#!/bin/sh
# Written by 0sim. A kernel on trial gets arguments that arm its watchdog.
echo 'if [ "$boot_once" = true ]; then set zerosim_arguments="$zerosim_trial"; fi'
echo 'export zerosim_arguments'
"#;

/// Keeps GRUB's variables in `$2`, unless the settings `$1` show that they are ours already.
const REMEMBER: &str = r#"
    if [ ! -e "$1" ] && [ -e /boot/grub/grubenv ]; then install -D /boot/grub/grubenv "$2"; fi
"#;
/// The reverse, with the script `$3`.
const FORGET: &str = r#"
    [ -e "$1" ] || [ -e "$2" ] || exit 0
    rm -f "$1" "$3"
    dpkg --search "$(dirname "$1")" > /dev/null || rmdir "$(dirname "$1")" || true
    update-grub
    grub-editenv - unset saved_entry next_entry zerosim_trial
    if [ -e "$2" ]; then cat "$2" > /boot/grub/grubenv; fi
    sync
"#;
const VARIABLES_AS_FOUND: &str = "/var/lib/0sim/grubenv";
const MENU_LIMIT: Duration = Duration::from_secs(900);
const MENU: &str = "/boot/grub/grub.cfg";
const NEW_MENU: &str = "/boot/grub/grub.cfg.0sim";

/// Checks that GRUB can boot an entry once: it must be able to erase the request as it boots.
pub fn check(host: &Host) -> Result<String> {
    let name = host.name();
    ensure!(
        host.test(&Cmd::new("test").args(["-e", MENU]).sudo())?,
        Problem::new(format!("{name} does not boot with GRUB"), WITHOUT_KERNEL)
    );
    let probe = "grub-probe --target=abstraction /boot/grub; grub-probe --target=fs /boot/grub";
    let layers = host.run(&Cmd::script(probe).sudo())?;
    let layers = Vec::from_iter(layers.split_whitespace());
    ensure!(
        matches!(layers[..], ["ext2" | "xfs" | "fat"]),
        Problem::new(
            format!(
                "GRUB cannot write to /boot on {name} ({}), so a failed trial would repeat for ever",
                layers.join(", ")
            ),
            format!("move /boot to a plain partition, or {WITHOUT_KERNEL}"),
        )
    );
    Ok("GRUB, which can boot a kernel once".into())
}

/// Takes our settings out of GRUB, if they are in it.
pub fn restore(host: &Host) -> Result<()> {
    let forget = Cmd::script(FORGET).args([SETTINGS_FILE, VARIABLES_AS_FOUND, SCRIPT_FILE]);
    host.run(&forget.sudo().deadline(MENU_LIMIT)).map(drop)
}

pub fn is_default(host: &Host, release: &str) -> Result<bool> {
    let variables = host.run(&Cmd::new("grub-editenv").args(["-", "list"]).sudo())?;
    let saved = variables
        .lines()
        .find_map(|l| l.strip_prefix("saved_entry="));
    Ok(saved.is_some_and(|entry| entry.contains(&entry_prefix(release))))
}

/// The text of `grub.cfg`.
pub struct Menu(String);

impl Menu {
    /// Lists the kernels now in `/boot`, with `default` as the one to boot.
    ///
    /// The default is set before the menu goes live, which would otherwise boot the newest.
    pub fn rebuild(host: &Host, default: &str) -> Result<Self> {
        host.run(
            &Cmd::script(REMEMBER)
                .args([SETTINGS_FILE, VARIABLES_AS_FOUND])
                .sudo(),
        )?;
        host.write_as_root(SETTINGS_FILE, SETTINGS.as_bytes(), 0o644)?;
        host.write_as_root(SCRIPT_FILE, SCRIPT.as_bytes(), 0o755)?;
        let make = Cmd::script(r#"grub-mkconfig --output="$1"; cat "$1""#).arg(NEW_MENU);
        let menu = Self(host.run(&make.sudo().deadline(MENU_LIMIT))?);
        let commit = Cmd::script(r#"grub-set-default "$1"; sync; mv "$2" "$3"; sync"#);
        host.run(&commit.args([&menu.entry(default)?, NEW_MENU, MENU]).sudo())?;
        Ok(menu)
    }

    pub fn boot_once(&self, host: &Host, release: &str, arguments: &str) -> Result<()> {
        let set = ["-", "set", &format!("zerosim_trial={arguments}")];
        host.run(&Cmd::new("grub-editenv").args(set).sudo())?;
        self.choose(host, "grub-reboot", release)
    }

    pub fn boot_always(&self, host: &Host, release: &str) -> Result<()> {
        // A later one-off boot of the administrator's is no trial.
        host.run(
            &Cmd::new("grub-editenv")
                .args(["-", "unset", "zerosim_trial"])
                .sudo(),
        )?;
        self.choose(host, "grub-set-default", release)
    }

    fn choose(&self, host: &Host, tool: &str, release: &str) -> Result<()> {
        let choose = Cmd::script(r#""$@"; sync"#).args([tool, &self.entry(release)?]);
        host.run(&choose.sudo()).map(drop)
    }

    /// GRUB's path to a kernel's entry, by identifiers, which unlike titles are not translated.
    fn entry(&self, release: &str) -> Result<String> {
        let find = |prefix: &str| self.0.split('\'').find(|text| text.starts_with(prefix));
        let entry = find(&entry_prefix(release))
            .with_context(|| format!("GRUB's menu has no entry for the kernel {release}"))?;
        Ok(match find("gnulinux-advanced-") {
            Some(submenu) => format!("{submenu}>{entry}"),
            None => entry.into(),
        })
    }
}

fn entry_prefix(release: &str) -> String {
    format!("gnulinux-{release}-advanced-")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUBMENU: &str = "submenu 'Advanced' $menuentry_id_option 'gnulinux-advanced-ab' {\n";
    const ENTRIES: &str = "
        menuentry 'Linux 6.1-rt' $menuentry_id_option 'gnulinux-6.1-rt-advanced-ab' {
        menuentry 'Linux 6.1 (recovery)' $menuentry_id_option 'gnulinux-6.1-recovery-ab' {
        menuentry 'Linux 6.1' $menuentry_id_option 'gnulinux-6.1-advanced-ab' {";

    #[test]
    fn entries_are_found_with_and_without_a_submenu() {
        let nested = Menu([SUBMENU, ENTRIES].concat());
        assert_eq!(
            nested.entry("6.1").unwrap(),
            "gnulinux-advanced-ab>gnulinux-6.1-advanced-ab"
        );
        let flat = Menu(ENTRIES.into());
        assert_eq!(flat.entry("6.1").unwrap(), "gnulinux-6.1-advanced-ab");
        assert!(flat.entry("6.12").is_err());
    }
}
