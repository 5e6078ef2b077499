//! GRUB as the RHEL family has it: a boot loader entry for each kernel, edited with `grubby`.

use anyhow::{Result, ensure};

use super::boot_loader::{self, BootLoader, MENU_LIMIT, VARIABLES_AS_FOUND};
use super::checks::WITHOUT_KERNEL;
use crate::error::Problem;
use crate::remote::{Cmd, Shell};

const VARIABLES: &str = "/boot/grub2/grubenv";

const OBEYS_GRUBBY: &str = r#"
    . /etc/default/grub
    command -v grubby && [ "${GRUB_ENABLE_BLSCFG:-}:${GRUB_DEFAULT:-}" = true:saved ] &&
        [ "${GRUB_SAVEDEFAULT:-}" != true ]
"#;
/// Keeps the variables `$2` in `$3`, makes `$1` the default, and only then adds our kernels.
const RELIST: &str = r#"
    [ -e "$3" ] || install -D "$2" "$3"
    grubby --set-default "/boot/vmlinuz-$1"
    grub2-editenv - unset next_entry
    sync
    for image in /boot/vmlinuz-*-0sim-*; do
        release=${image#/boot/vmlinuz-}
        if [ -e "$image" ] && ! grubby --info "$image"; then
            grubby --add-kernel "$image" --initrd "/boot/initramfs-$release.img" \
                --title "0sim ($release)" --copy-default --args panic=10
        fi
    done
    sync
"#;
const BOOT_ONCE: &str = r#"
    if [ -n "$2" ]; then grubby --update-kernel "$1" --args "$2"; fi
    grub2-reboot "$(grubby --info "$1" | sed -n 's/^id="\(.*\)"$/\1/p' | head -n 1)"
    sync
"#;
/// The entry `$1` loses the arguments `$2` of its trial.
const BOOT_ALWAYS: &str = r#"
    grubby --update-kernel "$1" --remove-args "$2"
    grubby --set-default "$1"
    sync
"#;
const RESTORE: &str = r#"if [ -e "$2" ]; then cat "$2" > "$1"; sync; fi"#;

pub struct Grubby;

impl BootLoader for Grubby {
    fn check(&self, host: &dyn Shell) -> Result<String> {
        let name = host.name();
        ensure!(
            host.output(&Cmd::script(OBEYS_GRUBBY).sudo())?.status == 0,
            Problem::new(
                format!("GRUB on {name} cannot be told to boot an entry once"),
                format!(
                    "install grubby and set GRUB_ENABLE_BLSCFG=true, GRUB_DEFAULT=saved and \
                     GRUB_SAVEDEFAULT=false, or {WITHOUT_KERNEL}"
                ),
            )
        );
        boot_loader::require_writable(host, "grub2-probe", VARIABLES)?;
        Ok("GRUB with boot loader entries, which can boot a kernel once".into())
    }

    fn relist(&self, host: &dyn Shell, default: &str) -> Result<()> {
        let relist = Cmd::script(RELIST).args([default, VARIABLES, VARIABLES_AS_FOUND]);
        host.run(&relist.alone().deadline(MENU_LIMIT)).map(drop)
    }

    fn boot_once(&self, host: &dyn Shell, release: &str, arguments: &str, _: &str) -> Result<()> {
        let choose = Cmd::script(BOOT_ONCE).args([&image(release), arguments]);
        host.run(&choose.sudo()).map(drop)
    }

    fn boot_always(&self, host: &dyn Shell, release: &str) -> Result<()> {
        let names = super::trial::ARGUMENTS.join(" ");
        let choose = Cmd::script(BOOT_ALWAYS).args([image(release), names]);
        host.run(&choose.sudo()).map(drop)
    }

    fn is_default(&self, host: &dyn Shell, release: &str) -> Result<bool> {
        let default = host.run(&Cmd::new("grubby").arg("--default-kernel").sudo())?;
        Ok(default.trim().ends_with(&image(release)))
    }

    fn restore(&self, host: &dyn Shell) -> Result<()> {
        let restore = Cmd::script(RESTORE).args([VARIABLES, VARIABLES_AS_FOUND]);
        host.run(&restore.sudo()).map(drop)
    }
}

fn image(release: &str) -> String {
    format!("/boot/vmlinuz-{release}")
}
