//! A lab made to look like a server on which things go wrong.

use serde_json::Value;

use crate::lab::Lab;

/// What setup may change and teardown must put back. Packages bring files of their own.
const STATE: &str = "sudo update-grub 2> /dev/null; uname -r; cat /proc/swaps; ls /boot /lib/modules; \
    sudo find /etc /boot/grub/grub.cfg /boot/grub/grubenv -type f -exec md5sum {} + | sort";

/// Has the lab run `$FAULT` early in each boot of our kernel.
const PLANT: &str = r#"printf '%s\n' '[Unit]' 'ConditionKernelVersion=*0sim*' DefaultDependencies=no \
    Before=sysinit.target After=systemd-journal-flush.service '[Service]' Type=oneshot \
    "ExecStart=sh -c 'journalctl --sync; $FAULT'" '[Install]' WantedBy=sysinit.target |
    sudo tee /etc/systemd/system/fault.service && sudo systemctl enable fault.service"#;

/// Empties our kernel's image whenever GRUB has listed it.
const SPOIL_IMAGE: &str = r"printf '#!/bin/sh\ntruncate -cs 0 /boot/vmlinuz-*0sim*\n' |
    sudo install /dev/stdin /etc/grub.d/99_fault";

/// Has udev give the interface another name under our kernel, as a newer driver would.
const RENAME: &str = r"printf '%s\n' '[Match]' 'KernelVersion=*0sim*' Type=ether '[Link]' Name=ens1np0 |
    sudo tee /etc/systemd/network/99-a-newer-driver.link";

/// The status of each check that did not pass.
fn doubts(lab: &Lab, status: i32) -> Vec<String> {
    let ended = lab.start("doctor lab sim --json").end().expect(status, "");
    let report: Value = serde_json::from_str(&ended.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let doubts = findings.filter(|finding| finding["status"] != "ok");
    doubts
        .map(|finding| {
            assert!(finding["remedy"].is_string());
            finding["check"].as_str().unwrap().into()
        })
        .collect::<Vec<_>>()
}

#[test]
fn a_set_up_host_passes_the_doctor() {
    the_doctor_finds_nothing_wrong(&Lab::shared());
}

pub fn the_doctor_finds_nothing_wrong(lab: &Lab) {
    assert_eq!(doubts(lab, 0), [""; 0]);
}

#[test]
#[ignore = "slow"]
fn the_doctor_names_a_full_disk_and_needs_none() {
    let lab = Lab::patched();
    lab.shell("sudo mount -t tmpfs -o noexec x /tmp");
    assert_eq!(doubts(&lab, 0), [""; 0]);
    // fallocate fails, and keeps all that it could get.
    lab.shell("sudo umount /tmp; ! sudo fallocate -l 2T /full");
    assert_eq!(doubts(&lab, 3), ["boot_space", "free_space"]);
}

#[test]
#[ignore = "slow"]
fn the_plan_lists_the_modules_that_would_be_lost() {
    let lab = Lab::patched();
    let plan = || {
        lab.succeed("setup00000 lab sim --host_kernel --dry_run")
            .stdout
    };
    assert!(!plan().contains("LEAVE OUT"));
    lab.shell(
        "sudo sh -c 'mount -t tmpfs x /sys/module; cd /sys/module; mkdir nvidia staged; \
         echo POE > nvidia/taint; echo C > staged/taint'",
    );
    assert!(plan().contains("DKMS builds: nvidia\n"));
}

#[test]
#[ignore = "slow"]
fn an_interface_keeps_its_name_under_a_kernel_that_would_change_it() {
    let lab = Lab::patched();
    lab.succeed("teardown lab sim");
    lab.shell(RENAME);
    let names = lab.shell("ls -d /sys/class/net/e*");
    lab.succeed("setup00000 lab sim --host_kernel");
    assert_eq!(lab.shell("ls -d /sys/class/net/e*"), names);
    lab.succeed("teardown lab sim");
    lab.shell("! ls /etc/systemd/network/*0sim*");
}

#[test]
#[ignore = "slow"]
fn any_package_of_debians_installs_and_no_other() {
    let lab = Lab::patched();
    let run = |rest: &str| {
        lab.start(&format!("run lab sim -v 1 --package {rest}"))
            .end()
    };
    run("numactll -- true").expect(2, "did you mean numactl?");
    run("numactl- -- true").expect(2, "did you mean numactl?");
    // One needs the manuals' folder, and the other makes /etc/resolv.conf a link.
    run("openjdk-17-jre-headless --package systemd-resolved -- java -version")
        .expect(0, "openjdk version");
}

#[test]
#[ignore = "slow"]
fn an_unfit_host_is_refused_before_any_change() {
    let lab = Lab::bare("--memory 1G");
    assert_eq!(doubts(&lab, 3), ["qemu", "guest", "kernel", "swap"]);
    let as_found = lab.shell(STATE);

    for (break_it, mend_it, refusal) in [
        (
            "mount -t tmpfs -o size=1M x /mnt; cp -r /boot/grub /mnt; mount --bind /boot/grub /mnt/grub; \
          mount --rbind /mnt /boot",
            "umount -l /boot /mnt",
            "/boot on lab needs",
        ),
        (
            "mount -t tmpfs x /sys/firmware; mkdir -p /sys/firmware/efi/efivars; \
          printf \"\\6\\0\\0\\0\\1\" > /sys/firmware/efi/efivars/SecureBoot-0",
            "umount /sys/firmware",
            "Secure Boot",
        ),
        (
            "sed s/svm//g /proc/cpuinfo > /run/cpuinfo; mount --bind /run/cpuinfo /proc/cpuinfo",
            "umount /proc/cpuinfo",
            "no virtualization",
        ),
    ] {
        lab.shell(&format!("sudo sh -c '{break_it}'"));
        let setup = lab.start("setup00000 lab sim --host_dep --host_kernel");
        setup.end().expect(3, refusal);
        lab.shell(&format!("sudo {mend_it}"));
    }
    lab.shell("sudo sh -c 'echo ID=arch > /run/os; mount --bind /run/os /etc/os-release'");
    lab.start("setup00000 lab sim")
        .end()
        .expect(3, "does not know");
    lab.shell("sudo umount /etc/os-release");
    lab.shell("sudo systemd-run sh -c 'chmod u-s /usr/bin/sudo; until rm /tmp/go; do sleep 1; done; chmod u+s /usr/bin/sudo'; sleep 5");
    lab.start("setup00000 lab sim")
        .end()
        .expect(3, "cannot use sudo");
    lab.shell("touch /tmp/go; timeout 60 sh -c 'until sudo true; do sleep 1; done'");
    lab.succeed("setup00000 lab sim --dry_run");
    assert_eq!(lab.shell(STATE), as_found);
}

#[test]
#[ignore = "slow"]
fn packages_come_from_the_hosts_mirror_through_its_proxy() {
    let lab = Lab::bare("--memory 1G");
    lab.shell(include_str!("mirror.sh"));
    lab.succeed("setup00000 lab sim --host_dep --proxy 127.0.0.1:3128");
    let version = lab.shell("dpkg-query --show --showformat '${Version}' qemu-system-x86");
    assert_eq!(version, "1-mirror");
}

#[test]
#[ignore = "slow"]
fn a_bad_kernel_strands_nobody_and_teardown_undoes_the_rest() {
    let lab = Lab::bare("--memory 1G");
    lab.succeed("setup00000 lab sim --host_dep");
    let as_found = lab.shell(STATE);

    for (fault, cause) in [
        ("echo c > /proc/sysrq-trigger", "the new kernel crashed,"),
        ("sleep infinity", "hung or had no network"),
        (
            "systemctl mask --runtime systemd-networkd.service",
            "hung or had no network",
        ),
    ] {
        lab.shell(&format!("FAULT='{fault}'; {PLANT}"));
        let setup = lab.start("setup00000 lab sim --host_kernel --trial_time 2m");
        setup.end().expect(3, cause).expect(3, "is back on");
    }
    lab.shell("sudo systemctl disable fault.service && sudo rm /etc/systemd/system/fault.service");

    lab.shell(SPOIL_IMAGE);
    let setup = lab.start("setup00000 lab sim --host_kernel");
    setup.end().expect(3, "could not be loaded");
    assert_eq!(lab.shell("cat /proc/sys/kernel/panic_on_oops"), "0\n");
    lab.shell("sudo rm /etc/grub.d/99_fault");

    lab.succeed("setup00000 lab sim");
    lab.succeed("setup00000 lab sim --host_kernel --trial_time 2m");
    lab.succeed("run lab sim -v 1 -- sleep 120");
    lab.succeed("teardown lab sim");
    assert_eq!(lab.shell(STATE), as_found);
    lab.shell("ls vm_shared/results/*.json && ! ls /var/lib/0sim");
    lab.succeed("teardown lab sim");
}

#[test]
fn bringing_a_lab_up_and_setting_it_up_again_change_nothing() {
    let lab = Lab::shared();
    let boot_id = || lab.shell("cat /proc/sys/kernel/random/boot_id");
    let before = boot_id();
    lab.succeed("lab up");
    lab.start("setup00000 lab sim")
        .end()
        .expect(0, "already done");
    assert_eq!(boot_id(), before);
    assert_eq!(lab.shell("cat /proc/sys/kernel/softlockup_panic"), "0\n");
}
