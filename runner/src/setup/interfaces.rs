//! Keeping the names of the host's network interfaces under another kernel.
//!
//! udev derives a name from what the driver tells it, which changes between releases: after Linux
//! 6.1, i40e's ports gain `np0`. A host that configures its network by name then has none.

use anyhow::Result;

use super::files::{self, HostFile};
use crate::remote::{Cmd, Host, Shell};

/// udev applies only the first file that matches, so these come after the owner's own.
const PREFIX: &str = "/etc/systemd/network/98-0sim-";

/// Prints the name, permanent address and driver of each physical interface that is up. A port of
/// a bond has the bond's address, and `ip` then shows its own as `permaddr`.
const LIST: &str = r#"
    for interface in /sys/class/net/*; do
        [ -e "$interface/device" ] && [ "$(cat "$interface/operstate")" != down ] || continue
        name=${interface##*/}
        address=$(ip -o link show dev "$name" | sed -n 's/.* permaddr \([^ ]*\).*/\1/p')
        driver=$(udevadm info --query=property "$interface" | sed -n s/^ID_NET_DRIVER=//p)
        echo "$name ${address:-$(cat "$interface/address")} ${driver:-*}"
    done
"#;

/// Comes before the initramfs is made, which has a udev of its own.
pub fn pin(host: &Host) -> Result<()> {
    let links = links(&host.run(&Cmd::script(LIST).sudo())?);
    let links = links.iter().map(|(path, text)| HostFile {
        path,
        contents: text.as_bytes(),
        mode: 0o644,
    });
    files::install(host, &links.collect::<Vec<_>>())
}

pub fn unpin(host: &Host) -> Result<()> {
    let remove = Cmd::script(r#"rm -f "$1"*.link"#).arg(PREFIX);
    host.run(&remove.sudo()).map(drop)
}

/// The path and text of each `.link` file.
fn links(list: &str) -> Vec<(String, String)> {
    let interfaces: Vec<_> = list
        .lines()
        .filter_map(|line| line.split_once(' '))
        .collect();
    let link = |&(name, identity): &(&str, &str)| {
        let alike = interfaces.iter().filter(|(_, other)| *other == identity);
        // The kernel hands out such names itself, and a rename would race with it.
        let is_kernels = (name.strip_prefix("eth")).is_some_and(|n| n.parse::<u32>().is_ok());
        if is_kernels || alike.count() > 1 {
            return None;
        }
        let (address, driver) = identity.split_once(' ').filter(|it| !it.0.is_empty())?;
        let text = format!(
            "# Keeps this name under 0sim's kernel. `runner teardown` removes the file.\n\
             [Match]\nPermanentMACAddress={address}\nDriver={driver}\n\n\
             [Link]\nName={name}\nAlternativeNamesPolicy=database onboard slot path\n"
        );
        Some((format!("{PREFIX}{name}.link"), text))
    };
    interfaces.iter().filter_map(link).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_udev_gave_to_one_known_port_is_pinned() {
        let links = links(
            "eno1 3c:fd:fe:00:00:01 i40e\neth0 3c:fd:fe:00:00:02 igb\ncan0  peak\n\
             lan1 3c:fd:fe:00:00:03 dsa\nlan2 3c:fd:fe:00:00:03 dsa\n",
        );
        let [(path, text)] = &links[..] else {
            panic!("{links:?}");
        };
        assert_eq!(path, "/etc/systemd/network/98-0sim-eno1.link");
        assert!(text.contains("=3c:fd:fe:00:00:01\nDriver=i40e\n\n[Link]\nName=eno1\n"));
    }
}
