//! Choosing which kernel GRUB boots: every time, or just once.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::remote::{Cmd, Host};

const SETTINGS_FILE: &str = "/etc/default/grub.d/zz-0sim.cfg";
/// `panic=` turns a failed trial into a reboot, and so into the default kernel.
const SETTINGS: &str = r#"# Written by 0sim, which chooses the kernel with grub-set-default.
GRUB_DEFAULT=saved
GRUB_SAVEDEFAULT=false
GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX panic=10"
"#;
const MENU: &str = "/boot/grub/grub.cfg";
const NEW_MENU: &str = "/boot/grub/grub.cfg.0sim";

/// Checks that GRUB can boot an entry once: it must be able to erase the request as it boots.
pub fn check(host: &Host) -> Result<()> {
    let name = host.name();
    let remedy = "leave out --host_kernel and run experiments with --stock";
    ensure!(
        host.test(&Cmd::new("test").args(["-e", MENU]).sudo())?,
        "{name} does not boot with GRUB; {remedy}"
    );
    let probe = "grub-probe --target=abstraction /boot/grub; grub-probe --target=fs /boot/grub";
    let layers = host.run(&Cmd::script(probe).sudo())?;
    let layers = Vec::from_iter(layers.split_whitespace());
    ensure!(
        matches!(layers[..], ["ext2" | "xfs" | "fat"]),
        "GRUB cannot write to /boot on {name} ({}), so a failed trial boot would repeat for ever. \
         Move /boot to a plain partition, or {remedy}",
        layers.join(", ")
    );
    Ok(())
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
        host.write_as_root(SETTINGS_FILE, SETTINGS.as_bytes(), 0o644)?;
        let make = Cmd::script(r#"grub-mkconfig --output="$1"; cat "$1""#).arg(NEW_MENU);
        let menu = Self(host.run(&make.sudo().deadline(Duration::from_secs(900)))?);
        let commit = Cmd::script(r#"grub-set-default "$1"; sync; mv "$2" "$3"; sync"#);
        host.run(&commit.args([&menu.entry(default)?, NEW_MENU, MENU]).sudo())?;
        Ok(menu)
    }

    pub fn boot_once(&self, host: &Host, release: &str) -> Result<()> {
        self.choose(host, "grub-reboot", release)
    }

    pub fn boot_always(&self, host: &Host, release: &str) -> Result<()> {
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
