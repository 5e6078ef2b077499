//! Checking that a kernel can drive what the host needs in order to boot and be reached.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::checks::WITHOUT_KERNEL;
use crate::kernel::{Kernel, ModuleRecipe};
use crate::remote::{Cmd, Host, Shell};

/// Prints a line for each need: a module's name, then what it is needed for.
const LIST_NEEDS: &str = include_str!("list-drivers.sh");

/// Modules, each with what it is needed for.
pub struct Needs(BTreeSet<(String, String)>);

impl Needs {
    pub fn of(host: &Host, new_devices: &[&str]) -> Result<Self> {
        let list = Cmd::script(LIST_NEEDS).args(new_devices.iter().copied());
        Ok(Self::parse(&host.run(&list)?))
    }

    fn parse(list: &str) -> Self {
        let needs = list.lines().filter_map(|line| line.split_once(' '));
        let needs = needs.filter_map(|(name, purpose)| Some((module_for(name)?, purpose.into())));
        Self(needs.collect())
    }

    pub fn modules(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(module, _)| module.clone())
    }

    /// Names those that are not among `present`, if any.
    pub fn missing(&self, present: &[String]) -> Option<String> {
        let mut missing = (self.0.iter())
            .filter(|(module, _)| !present.contains(module))
            .map(|(module, purpose)| format!("{module} (for {purpose})"));
        Some(missing.join(", ")).filter(|list| !list.is_empty())
    }

    pub fn require(&self, host: &str, kernel: &Kernel) -> Result<()> {
        if let Some(missing) = self.missing(&[kernel.built_in()?, kernel.loadable()?].concat()) {
            bail!(
                "{host} needs what the new kernel lacks: {missing}. Nothing has been changed. Put \
                 their options in a file, as CONFIG_NAME=y lines, and add --kernel_config FILE; \
                 or {WITHOUT_KERNEL}"
            );
        }
        Ok(())
    }
}

/// Says which loaded modules are not Linux's own, if any. Nothing rebuilds those for a new kernel.
pub fn left_behind(host: &Host) -> Result<Option<String>> {
    let outsiders = Cmd::script("grep -ls O /sys/module/*/taint | cut -d / -f 4");
    let loaded = host.run(&outsiders)?;
    let is_theirs = |name: &&str| !ModuleRecipe::makes(name);
    let names = loaded.lines().filter(is_theirs).join(", ");
    Ok((!names.is_empty())
        .then(|| format!("these modules from outside Linux's tree, such as DKMS builds: {names}")))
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
        let missing = Needs::parse(needs).missing(&["ext4".into(), "virtio_pci".into()]);
        assert_eq!(missing.unwrap(), "igb (for eno1), vfat (for /boot/efi)");
        assert_eq!(Needs::parse("ext4 /").missing(&["ext4".into()]), None);
    }
}
