//! Setups and runs that are cut off.

use std::thread::sleep;
use std::time::Duration;

use formats::summary::{Clock, Outcome};
use rustix::process::{Pid, Signal, kill_process};

use crate::lab::{Lab, words};

const WHOLE_KERNEL: &str = "setup00000 lab sim --host_dep --swap --create_vm --host_kernel";
const STEPS: [(&str, &str); 6] = [
    ("setup00000 lab sim", "Installing the host's packages: "),
    ("setup00000 lab sim", "Making swap space"),
    ("setup00000 lab sim", "Installing the guest's disk"),
    ("setup00000 lab sim", "Loading the modules"),
    (WHOLE_KERNEL, "Installing the kernel"),
    (WHOLE_KERNEL, "Booting it on trial"),
];

const DROP_LINK: &str = "sudo systemd-run sh -c 'sleep 5; cd /sys/bus/virtio/drivers/virtio_net; \
    card=$(ls -d virtio*); echo $card > unbind; sleep 130; echo $card > bind'";

#[test]
#[ignore = "slow"]
fn runs_meet_every_fault() {
    let lab = Lab::patched();
    a_run_outlasts_two_minutes_without_a_link(&lab);
    a_fault_of_the_host_is_named_and_the_next_run_works(&lab);
    a_crash_of_the_lab_is_named_and_loses_only_the_last_moment(&lab);
}

#[test]
#[ignore = "slow"]
fn a_lab_with_two_cores_survives_patching_its_scheduler() {
    // Each VM that is created or destroyed flips a static key in the scheduler.
    let churn = r#"timeout 100 sh -c 'while :; do /bin/true | cat; done' &
        sudo perl -e 'open KVM, "+</dev/kvm" or die; $end = time + 100; $KVM_CREATE_VM = 0xAE01;
            while (time < $end) { open(VM, "+<&=", ioctl(KVM, $KVM_CREATE_VM, 0)) or die; close VM }'"#;
    let lab = Lab::patched_as("--memory 1G --cores 2");
    lab.shell(churn);
    crate::kernel::the_kernel_logged_no_fault(&lab);
}

#[test]
#[ignore = "slow"]
fn no_guest_runs_on_the_first_of_several_emulated_cores() {
    let lab = Lab::patched_as("--memory 1G --cores 2");
    lab.succeed("run lab sim --vm_size 1 --cores 2 --results_dir two -- true");
    let summary = lab.results("two").summary;
    let mut cores = summary.machine.pinned_to;
    cores.sort();
    let emulated = summary.clock == Clock::Emulated;
    assert_eq!(cores, if emulated { [1, 2] } else { [0, 1] });
}

#[test]
#[ignore = "takes an hour"]
fn a_lab_with_two_cores_boots_a_hundred_guests() {
    let lab = Lab::patched_as("--memory 2G --cores 2");
    let boot_id = || lab.shell("cat /proc/sys/kernel/random/boot_id");
    let first_boot = boot_id();
    for _ in 0..100 {
        lab.succeed("run lab sim --vm_size 64 --cores 2 --fail_on_kernel_warning -- true");
    }
    assert_eq!(boot_id(), first_boot);
    crate::kernel::the_kernel_logged_no_fault(&lab);
}

#[test]
#[ignore = "slow"]
fn debian_13_with_uefi_is_set_up_over_a_bad_link() {
    let lab = Lab::bare("--memory 1G --debian 13 --firmware uefi");
    // To the host, a runner that stands still is a link that has dropped without a word.
    setup_is_finished_after(&lab, Signal::STOP);
    lab.shell("test -d /sys/firmware/efi && mountpoint /boot/efi");
    lab.succeed("exp00000 lab sim 4 1 -z");
    lab.succeed("teardown lab sim");
    assert!(!lab.shell("uname -r; ls /boot").contains("0sim"));
}

/// Each setup has to finish the step in which the one before it was cut off.
pub fn setup_is_finished_after(lab: &Lab, signal: Signal) {
    let victims = STEPS.map(|(line, step)| {
        let mut setup = lab.start(line);
        setup.await_line(step);
        sleep(Duration::from_millis(500));
        kill_process(Pid::from_child(&setup.child), signal).unwrap();
        setup
    });
    // A host that is going down turns its users away.
    sleep(Duration::from_secs(20));
    lab.succeed(WHOLE_KERNEL);
    for mut victim in victims {
        victim.child.kill().unwrap();
    }
    crate::server::the_doctor_finds_nothing_wrong(lab);
}

fn a_run_outlasts_two_minutes_without_a_link(lab: &Lab) {
    let script = "for i in $(seq 100); do echo $i; sleep 1; done";
    let line = "run lab sim -v 1 --results_dir link -- sh -c";
    let mut running = lab.start_words(&words(line, &[script]));
    running.await_line("Preparing the guest: done");
    lab.shell(DROP_LINK);
    let ended = running.end().expect(0, "Reconnecting");
    assert!(
        lab.results("link")
            .lines::<u32>("out")
            .into_iter()
            .eq(1..=100)
    );
    assert_eq!(ended.stdout, lab.results("link").read("out"));
}

fn a_fault_of_the_host_is_named_and_the_next_run_works(lab: &Lab) {
    lab.shell("sudo mount -t tmpfs -o size=4M,uid=sim small vm_shared/results");
    for (name, fault, cause) in [
        (
            "full",
            "! cat /dev/zero > vm_shared/results/filler",
            "No space left",
        ),
        (
            "killed",
            "sudo kill -9 $(grep -ls ^qemu /proc/[0-9]*/comm | cut -d / -f 3)",
            "QEMU",
        ),
        ("rebooted", "sudo systemd-run reboot", "shut down"),
    ] {
        let running = lab.start_filling(name);
        lab.shell(&format!("{} && {fault}", crate::runs::AWAIT_DATA));
        running.end().expect(3, cause);
        let run = lab.results(name);
        assert_eq!(run.summary.outcome, Outcome::Failed);
        assert!(!run.read("out").is_empty());
        lab.shell("! mountpoint vm_shared/results || sudo umount vm_shared/results");
    }
    lab.succeed("exp00000 lab sim 2 1 -z");
}

fn a_crash_of_the_lab_is_named_and_loses_only_the_last_moment(lab: &Lab) {
    let line = "run lab sim -v 1 --results_dir crash -- sh -c";
    let script = "for i in $(seq 600); do echo $i; sleep 1; done";
    let mut running = lab.start_words(&words(line, &[script]));
    running.await_line("Preparing the guest: done");
    // A panic writes nothing back, so to the disk it is a loss of power.
    let printed = lab.shell(
        "out=vm_shared/results/$(cat /run/0sim/lock).out; \
         timeout 300 sh -c 'until grep -qsx 8 \"$0\"; do sleep 0.2; done' $out; wc -l < $out; \
         sudo systemd-run --quiet sh -c 'sleep 1; echo c > /proc/sysrq-trigger'",
    );
    running.end().expect(3, "the lab crashed (Kernel panic");

    let run = lab.results("crash");
    assert!(run.read("lab_console").contains("sysrq triggered crash"));
    assert!(run.lines::<u32>("out").len() + 2 >= printed.trim().parse().unwrap());
    assert!(run.read("zswapstats").lines().count() > 5);
    lab.succeed("exp00000 lab sim 2 1 -z");
}
