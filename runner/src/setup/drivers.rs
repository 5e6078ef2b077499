//! Checking that a kernel can drive what the host needs in order to boot and be reached.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::kernel::Kernel;
use crate::remote::{Cmd, Host};

/// Prints a line for each need: a module's name, then what it is needed for.
const LIST_NEEDS: &str = include_str!("list-drivers.sh");

pub fn check(host: &Host, kernel: &Kernel, new_swap: &[&str]) -> Result<()> {
    let list = Cmd::new("sh").arg("-s").args(new_swap.iter().copied());
    let needs = host.run(&list.stdin(LIST_NEEDS))?;
    let missing = Vec::from_iter(missing(&needs, &kernel.built_in()?));
    ensure!(
        missing.is_empty(),
        "{} needs what the new kernel lacks: {}. Nothing has been changed. Put \
         their options in a file, as CONFIG_NAME=y lines, and add --kernel_config FILE; or leave \
         out --host_kernel and run experiments with --stock",
        host.name(),
        missing.join(", ")
    );
    Ok(())
}

fn missing(needs: &str, built_in: &[String]) -> BTreeSet<String> {
    let needs = needs.lines().filter_map(|line| line.split_once(' '));
    needs
        .filter_map(|(name, purpose)| Some((module_for(name)?, purpose)))
        .filter(|(module, _)| !built_in.contains(module))
        .map(|(module, purpose)| format!("{module} (for {purpose})"))
        .collect()
}

/// The module behind a driver or file system, or `None` if the host can boot without.
fn module_for(name: &str) -> Option<String> {
    let module = match name {
        // Error reporting and hot-plug; the devices behind the port work regardless.
        "pcieport" | "pcieportdrv" => return None,
        "ext2" | "ext3" => "ext4",
        "nfs4" => "nfsv4",
        "sd" => "sd_mod",
        _ if name.starts_with("fuse") => "fuse",
        _ => name,
    };
    Some(module.replace('-', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absent_drivers_are_named() {
        let needs = "ext3 /\nvirtio-pci /\npcieport eno1\nigb eno1\nigb eno1\nvfat /boot/efi\n";
        assert_eq!(
            Vec::from_iter(missing(needs, &["ext4".into(), "virtio_pci".into()])),
            ["igb (for eno1)", "vfat (for /boot/efi)"]
        );
    }
}
