//! GRUB as Debian and Ubuntu have it: a menu that scripts generate.

use anyhow::{Context, Result, ensure};

use super::boot_loader::{self, BootLoader, MENU_LIMIT, VARIABLES_AS_FOUND};
use super::checks::WITHOUT_KERNEL;
use crate::error::Problem;
use crate::remote::{Cmd, Shell};

const SETTINGS_FILE: &str = "/etc/default/grub.d/zz-0sim.cfg";
/// `panic=` turns a failed trial into a reboot, and so into the default kernel. GRUB falls back
/// only within one menu, and Ubuntu's waits at it after a failed boot.
const SETTINGS: &str = r#"# Written by 0sim, which chooses the kernel with grub-set-default.
GRUB_DEFAULT=saved
GRUB_SAVEDEFAULT=false
GRUB_DISABLE_SUBMENU=y
GRUB_RECORDFAIL_TIMEOUT=5
GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX panic=10 \$zerosim_arguments"
"#;
const SCRIPT_FILE: &str = "/etc/grub.d/09_0sim";
const SCRIPT: &str = r#"#!/bin/sh
# Written by 0sim. A kernel on trial gets arguments that arm its watchdog, and a fallback.
cat <<'EOF'
if [ "$boot_once" = true -a -n "$zerosim_fallback" ]; then
    set zerosim_arguments="$zerosim_trial"
    set fallback="$zerosim_fallback"
fi
EOF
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
    grub-editenv - unset saved_entry next_entry zerosim_trial zerosim_fallback
    if [ -e "$2" ]; then cat "$2" > /boot/grub/grubenv; fi
    sync
"#;
/// The default is set before the menu `$2` goes live as `$3`, which would boot the newest kernel.
const COMMIT: &str = r#"grub-set-default "$1"; sync; mv "$2" "$3"; sync"#;
const BOOT_ONCE: &str = r#"
    grub-editenv - set "zerosim_trial=$2" "zerosim_fallback=$3"
    grub-reboot "$1"
    sync
"#;
/// A later one-off boot of the administrator's is no trial.
const BOOT_ALWAYS: &str = r#"
    grub-editenv - unset zerosim_trial zerosim_fallback
    grub-set-default "$1"
    sync
"#;
const MENU: &str = "/boot/grub/grub.cfg";
const NEW_MENU: &str = "/boot/grub/grub.cfg.0sim";

pub struct Grub;

impl BootLoader for Grub {
    fn check(&self, host: &dyn Shell) -> Result<String> {
        let name = host.name();
        ensure!(
            host.test(&Cmd::new("test").args(["-e", MENU]).sudo())?,
            Problem::new(format!("{name} does not boot with GRUB"), WITHOUT_KERNEL)
        );
        boot_loader::require_writable(host, "grub-probe", "/boot/grub/grubenv")?;
        Ok("GRUB, which can boot a kernel once".into())
    }

    fn relist(&self, host: &dyn Shell, default: &str) -> Result<()> {
        let remember = Cmd::script(REMEMBER).args([SETTINGS_FILE, VARIABLES_AS_FOUND]);
        host.run(&remember.sudo())?;
        host.write_as_root(SETTINGS_FILE, SETTINGS.as_bytes(), 0o644)?;
        host.write_as_root(SCRIPT_FILE, SCRIPT.as_bytes(), 0o755)?;
        let make = Cmd::new("grub-mkconfig").args(["--output", NEW_MENU]);
        host.run(&make.alone().deadline(MENU_LIMIT))?;
        let menu = Menu::read(host, NEW_MENU)?;
        let commit = Cmd::script(COMMIT).args([menu.entry(default)?.id, NEW_MENU, MENU]);
        host.run(&commit.sudo()).map(drop)
    }

    fn boot_once(&self, host: &dyn Shell, release: &str, args: &str, default: &str) -> Result<()> {
        let menu = Menu::read(host, MENU)?;
        let fallback = menu.entry(default)?.number.to_string();
        let choose = Cmd::script(BOOT_ONCE).args([menu.entry(release)?.id, args, &fallback]);
        host.run(&choose.sudo()).map(drop)
    }

    fn boot_always(&self, host: &dyn Shell, release: &str) -> Result<()> {
        let menu = Menu::read(host, MENU)?;
        let choose = Cmd::script(BOOT_ALWAYS).arg(menu.entry(release)?.id);
        host.run(&choose.sudo()).map(drop)
    }

    fn is_default(&self, host: &dyn Shell, release: &str) -> Result<bool> {
        let variables = host.run(&Cmd::new("grub-editenv").args(["-", "list"]).sudo())?;
        let mut saved = (variables.lines()).filter(|line| line.starts_with("saved_entry="));
        Ok(saved.any(|line| line.contains(&id_prefix(release))))
    }

    fn restore(&self, host: &dyn Shell) -> Result<()> {
        let forget = Cmd::script(FORGET).args([SETTINGS_FILE, VARIABLES_AS_FOUND, SCRIPT_FILE]);
        host.run(&forget.alone().deadline(MENU_LIMIT)).map(drop)
    }
}

/// The text of `grub.cfg`.
struct Menu(String);

#[derive(Debug, PartialEq, Eq)]
struct Entry<'a> {
    /// Unlike a title, it is not translated.
    id: &'a str,
    /// The only name that GRUB takes for a fallback.
    number: usize,
}

impl Menu {
    fn read(host: &dyn Shell, path: &str) -> Result<Self> {
        host.run(&Cmd::new("cat").arg(path).sudo()).map(Self)
    }

    fn entry(&self, release: &str) -> Result<Entry<'_>> {
        let prefix = id_prefix(release);
        let entries = (self.0.lines()).filter(|line| line.trim_start().starts_with("menuentry "));
        let found = entries.enumerate().find_map(|(number, line)| {
            let id = line.split('\'').find(|text| text.starts_with(&prefix))?;
            Some(Entry { id, number })
        });
        found.with_context(|| format!("GRUB's menu has no entry for the kernel {release}"))
    }
}

fn id_prefix(release: &str) -> String {
    format!("gnulinux-{release}-advanced-")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::shell::fake::FakeHost;

    const MENU: &str = "menuentry_id_option=--id
        menuentry 'Linux 6.1-rt' $menuentry_id_option 'gnulinux-6.1-rt-advanced-ab' {
        }
        menuentry 'Linux 6.1 (recovery)' $menuentry_id_option 'gnulinux-6.1-recovery-ab' {
        menuentry 'Linux 6.1' $menuentry_id_option 'gnulinux-6.1-advanced-ab' {";

    #[test]
    fn a_new_menu_goes_live_only_with_the_old_kernel_as_its_default() {
        let host = FakeHost::answering(&[("cat /boot/grub/grub.cfg.0sim", 0, MENU)]);
        assert!(Grub.relist(&host, "5.10").is_err());
        assert!(host.ran("grub-set-default").is_empty());
        Grub.relist(&host, "6.1").unwrap();
        assert!(host.ran("grub-set-default")[0].contains(" gnulinux-6.1-advanced-ab "));
    }

    #[test]
    fn a_trial_falls_back_by_number_and_leaves_the_default_alone() {
        let host = FakeHost::answering(&[("cat /boot/grub/grub.cfg", 0, MENU)]);
        Grub.boot_once(&host, "6.1-rt", "watchdog", "6.1").unwrap();
        assert!(host.ran("grub-reboot")[0].ends_with(" gnulinux-6.1-rt-advanced-ab watchdog 2"));
        assert!(host.ran("grub-set-default").is_empty());
    }

    #[test]
    fn a_one_off_boot_is_not_taken_for_the_default() {
        let variables =
            "saved_entry=gnulinux-6.1-advanced-ab\nnext_entry=gnulinux-6.12-advanced-ab\n";
        let host = FakeHost::answering(&[("grub-editenv", 0, variables)]);
        assert!(Grub.is_default(&host, "6.1").unwrap() && !Grub.is_default(&host, "6.12").unwrap());
    }

    #[test]
    fn a_boot_folder_that_grub_cannot_write_is_refused() {
        let check = |layers| Grub.check(&FakeHost::answering(&[("grub-probe", 0, layers)]));
        assert!(check("\next2\n").is_ok());
        for layers in ["lvm\next2\n", "\nbtrfs\n", "diskfilter mdraid1x\nxfs\n"] {
            assert!(
                check(layers)
                    .unwrap_err()
                    .to_string()
                    .contains("repeat for ever")
            );
        }
    }

    #[test]
    fn an_entry_is_told_from_its_relatives() {
        let menu = Menu(MENU.into());
        let id = "gnulinux-6.1-advanced-ab";
        assert_eq!(menu.entry("6.1").unwrap(), Entry { id, number: 2 });
        assert!(menu.entry("6.12").is_err());
    }
}
