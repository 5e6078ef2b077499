//! The store and the guest clock as modules, in a kernel that Debian built.

use runner::kernel::release::{self, Sources};
use runner::ui;

use crate::kernel::{free_kib, the_kernel_logged_no_fault};
use crate::lab::Lab;
use crate::server::the_doctor_finds_nothing_wrong;

const BOOT_ID: &str = "cat /proc/sys/kernel/random/boot_id";
/// What the modules may change and teardown must put back. Ours taint the kernel.
const STATE: &str = "cat /sys/module/kvm*/taint; ls /dev/kvm* /dev/zero*; cd /lib/modules; \
    find /etc/kernel /etc/modules-load.d -type f | sort; ls *; md5sum */modules.dep */kernel/arch/x86/kvm/*";
/// A virtual machine that is not QEMU's.
const START_VM: &str = r#"sudo systemd-run --quiet --unit theirs perl -e \
    'open KVM, "+</dev/kvm" or die; ioctl(KVM, $KVM_CREATE_VM = 0xAE01, 0) or die; sleep' &&
    timeout 60 sh -c 'until grep -qvx 0 /sys/module/kvm_*/refcnt; do sleep 0.2; done'"#;
const STOP_VM: &str = "sudo systemctl is-active theirs && sudo systemctl stop theirs";

#[test]
fn every_series_applies_to_each_known_release() {
    ui::step("Checking", |step| {
        let sources = Sources::open(step)?;
        let mut known = release::known()?.into_iter();
        known.try_for_each(|release| release::check(&sources.of_release(release, step)?))
    })
    .unwrap();
}

#[test]
fn modules_come_and_go_with_no_reboot_and_never_under_a_virtual_machine() {
    let lab = Lab::unpatched();
    lab.shell("sudo udevadm settle");
    let (first_boot, as_found) = (lab.shell(BOOT_ID), lab.shell(STATE));
    let busy = |line| {
        lab.shell(START_VM);
        lab.start(line).end().expect(3, "busy with a virtual");
        lab.shell(STOP_VM);
    };
    busy("setup00000 lab sim");
    assert_eq!(lab.shell(STATE), as_found);
    let plan = lab.succeed("setup00000 lab sim --dry_run").stdout;
    assert!(plan.contains("modules") && !plan.contains("REBOOT"));

    lab.succeed("setup00000 lab sim");
    time_is_hidden(&lab, "first");
    busy("teardown lab sim");
    lab.succeed("teardown lab sim");
    assert_eq!(lab.shell(STATE), as_found);
    assert_eq!(lab.shell(BOOT_ID), first_boot);
    the_kernel_logged_no_fault(&lab);
}

fn time_is_hidden(lab: &Lab, results: &str) {
    lab.succeed(&format!("exp00000 lab sim 2 1 -z --results_dir {results}"));
    let summary = lab.results(results).summary;
    assert!(summary.fidelity.hidden_seconds > 0.0);
    assert!(!summary.machine.host_kernel.contains("0sim"));
}

#[test]
#[ignore = "slow"]
fn a_host_that_cannot_take_modules_is_told_why_and_gets_a_kernel() {
    let lab = Lab::unpatched();
    lab.shell("echo integrity | sudo tee /sys/kernel/security/lockdown");
    let setup = |flags| lab.start(&format!("setup00000 lab sim{flags}")).end();
    setup(" --host_modules").expect(3, "is locked down");
    setup("").expect(0, "since modules cannot work");
    assert!(lab.shell("uname -r").contains("0sim"));
}

/// The other kernel is the oldest that is known, so its KVM is compiled and run too.
#[test]
#[ignore = "slow"]
fn debian_13_keeps_its_modules_through_a_reboot_and_survives_another_kernel() {
    let lab = Lab::new();
    lab.succeed("lab up --memory 2G --debian 13");
    lab.succeed("setup00000 lab sim");
    lab.succeed("manual lab sim --reboot");
    the_doctor_finds_nothing_wrong(&lab);
    let free = lab.script("run lab sim -v 1T", "free -h");
    assert!(free.contains("1.0Ti"), "{free}");
    lab.succeed("stress lab sim 3 2");

    let image = format!(
        "linux-image-{}+deb13-cloud-amd64",
        release::known().unwrap()[0]
    );
    ui::step("Fetching", |step| {
        let Sources(apt) = Sources::open(step)?;
        apt.fetch(std::slice::from_ref(&image), lab.dir.path(), step)
    })
    .unwrap();
    let mut files = lab.dir.path().read_dir().unwrap().flatten();
    let deb = files.find(|it| it.path().extension() == Some("deb".as_ref()));
    let replace = "cat > new.deb && sudo dpkg -i new.deb && \
        sudo DEBIAN_FRONTEND=noninteractive dpkg --purge linux-image-amd64 linux-image-$(uname -r)";
    lab.shell_with_input(replace, &deb.unwrap().path());
    lab.succeed("manual lab sim --reboot");
    assert!(image.ends_with(lab.shell("ls /lib/modules").trim()));

    lab.shell(&format!("sudo udevadm settle && {START_VM} && {STOP_VM}"));
    let doctor = lab.succeed("doctor lab sim").stdout;
    assert!(doctor.contains("remedy: run `runner setup00000 lab sim`"));
    let run = lab.start("exp00000 lab sim 2 1 -z").end();
    run.expect(3, "after each upgrade; run `runner setup00000`");
    lab.succeed("setup00000 lab sim");
    time_is_hidden(&lab, "after");
    crate::kernel::the_self_tests_pass(&lab, &["simclock_test", "zerosim_test"]);
    the_kernel_logged_no_fault(&lab);
}

#[test]
#[ignore = "slow"]
fn twenty_loads_and_runs_leak_nothing() {
    loading_and_unloading_leak_nothing(&Lab::patched(), 20);
}

pub fn loading_and_unloading_leak_nothing(lab: &Lab, rounds: u32) {
    const MOST_KIB: u64 = 8 * 1024;

    let round = || {
        lab.shell("sudo modprobe --all tcg_int3 zerosim kvm_amd");
        lab.succeed("stress lab sim 1280M 1 -s 256M");
        lab.shell("sudo rmmod kvm_amd kvm zerosim tcg_int3");
        free_kib(lab)
    };
    let free: Vec<_> = (0..=rounds).map(|_| round()).collect();
    eprintln!("{free:?}");
    assert!(free[0] < free[free.len() - 1] + MOST_KIB);
    the_kernel_logged_no_fault(lab);
}
