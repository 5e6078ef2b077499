//! The runner inside a lab, whose emulated processor offers nested KVM.

use std::process::Command;

use crate::lab::Lab;

/// Puts the runner `$1` and a copy of the lab, which is down, on the lab's own spare disk.
const PACK: &str = r#"
    lab=0sim/labs/default
    base=$(qemu-img info $lab/disk.qcow2 | sed -n 's/^backing file: //p')
    mkdir cargo
    cp -a 0sim cargo
    cp --sparse=always "$base" cargo/base.img
    qemu-img rebase -u -F raw -b /mnt/base.img cargo/$lab/disk.qcow2
    strip -o cargo/runner "$1"
    PATH=$PATH:/sbin mke2fs -q -t ext4 -d cargo cargo.img 16G
    rm -r cargo
    qemu-img create -q -f qcow2 -F raw -b "$PWD/cargo.img" $lab/vdb.qcow2
"#;
const RUNNER: &str = "sudo XDG_STATE_HOME=/mnt timeout 1200 /mnt/runner";
const PASS_FOR_A_CLOUD: &str = "sudo sh -c 'sed s/TCG//g /proc/cpuinfo > /run/cpuinfo; mount --bind /run/cpuinfo /proc/cpuinfo'";
const SPOIL_KVM: &str = "sudo sh -c 'umount /proc/cpuinfo; mount --bind /dev/null /dev/kvm'";

#[test]
#[ignore = "slow"]
fn a_lab_in_a_lab_runs_on_nested_kvm_or_says_why_not() {
    let lab = Lab::patched_as("--memory 2G");
    lab.succeed("lab down");
    let mut pack = Command::new("sh");
    pack.args(["-euc", PACK, "sh"]).arg(&lab.program);
    assert!(pack.current_dir(lab.state()).status().unwrap().success());
    lab.shell("sudo mount /dev/vdb /mnt");
    let inside = |line: &str| lab.shell(&format!("{RUNNER} {line} 2>&1"));

    inside("lab up --memory 768M");
    assert!(inside("lab status").contains("(on nested KVM, because"));
    let run = inside("run lab sim -v 256M -- expr 6000 + 7");
    assert!(run.lines().any(|line| line == "6007"), "{run}");
    lab.shell(r#"grep '"clock": "nested"' results/*.json"#);
    inside("lab down");

    lab.shell(PASS_FOR_A_CLOUD);
    assert_is_emulated(&lab, "because this machine is itself virtual");
    lab.shell(SPOIL_KVM);
    assert_is_emulated(&lab, "because nested KVM failed");
}

/// An emulator in an emulator takes many minutes to boot, so this stops it once it has started.
fn assert_is_emulated(lab: &Lab, reason: &str) {
    let said = lab.shell(&format!(
        r#": > said; {RUNNER} lab up 2> said &
        timeout 600 sh -c 'until grep -A9 "It is emulated" said | grep -q Waiting; do sleep 1; done'
        cat said; {RUNNER} lab status; {RUNNER} lab down; wait"#
    ));
    assert_eq!(said.matches(reason).count(), 2, "{said}");
}
