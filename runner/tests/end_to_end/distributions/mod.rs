//! Host kernels that start from a distribution's configuration.

use runner::kernel::{DistroConfig, KernelOptions, Recipe};
use rustix::process::Signal;

use crate::faults::setup_is_finished_after;
use crate::lab::Lab;

/// The lab's address moves to a bridge, without which it cannot be reached.
const BRIDGE: &str = r"cd /etc/systemd/network &&
    printf '[NetDev]\nName=br0\nKind=bridge\n' | sudo tee br0.netdev &&
    printf '[Match]\nName=e*\n[Network]\nBridge=br0\n' | sudo tee 0-port.network &&
    sudo sed -i s/Type=ether/Name=br0/ lab.network";

#[test]
#[ignore = "slow"]
fn each_style_keeps_its_drivers_and_loses_its_keys() {
    for style in [
        include_str!("debian.config"),
        include_str!("ubuntu.config"),
        include_str!("rhel.config"),
    ] {
        let distro = DistroConfig {
            config: [include_str!("common.config"), style].concat(),
            modules: ["igb", "nvme", "xfs"].map(String::from).into(),
        };
        let recipe = Recipe::for_host(&KernelOptions::default(), distro).unwrap();
        let config = recipe.resolve().unwrap();
        for kept in ["IGB=m", "BLK_DEV_NVME=m", "XFS_FS=m", "ZEROSIM=y"] {
            assert!(config.contains(&format!("\nCONFIG_{kept}\n")), "{kept}");
        }
        for lost in [".pem", "BNX2=", "INFO_BTF=", "CONFIG_WERROR="] {
            assert!(!config.contains(lost), "{lost}");
        }
    }
}

#[test]
#[ignore = "builds a second kernel"]
fn a_host_that_needs_more_drivers_gets_its_own_kernel_from_runners_that_are_killed() {
    let lab = Lab::bare("--memory 1G");
    lab.shell(BRIDGE);
    lab.succeed("manual lab sim --reboot");
    setup_is_finished_after(&lab, Signal::KILL);
    lab.shell("uname -r | grep 0sim && grep ^bridge /proc/modules");
    lab.start("setup00000 lab sim --host_kernel")
        .end()
        .expect(0, "already done");
    lab.succeed("exp00000 lab sim 4 1 -z --results_dir touch");
    assert!(lab.results("touch").summary.fidelity.hidden_seconds > 0.0);
}
