//! The kernel's own tests, and guests that try to make the store lose data.

use std::path::PathBuf;

use formats::size::GIB;
use formats::summary::Outcome;
use runner::kernel::{KernelOptions, Recipe};

use crate::lab::{Lab, words};

/// `MemFree` leaves out the free pages on the per-CPU lists.
const FREE_KIB: &str = "sync; echo 3 | sudo tee /proc/sys/vm/drop_caches > /dev/null; \
    awk '/^MemFree:/ { kib += $2 } / count:/ { kib += 4 * $2 } END { print kib }' \
    /proc/meminfo /proc/zoneinfo";

/// Poison needs a real TLB, and the segment is tested in a guest that has set one aside.
const EXCUSES: [&str; 2] = ["cannot load user mode's TLB", "no /dev/direct-segment"];

#[test]
fn the_self_tests_pass_on_modules() {
    let tests = ["irq_once_test", "simclock_test", "zerosim_test"];
    the_self_tests_pass(&Lab::shared(), &tests);
}

#[test]
fn the_whole_kernel_takes_over_from_modules_and_passes_its_own_tests() {
    let lab = Lab::patched();
    let to_load = "/etc/modules-load.d/0sim.conf";
    lab.shell(&format!("sudo rm {to_load}"));
    let setup = lab.succeed("setup00000 lab sim --host_kernel");
    lab.shell(&format!("grep -x zerosim {to_load}"));
    assert!(!setup.stderr.contains("will lack"));
    assert!(lab.shell("uname -r").contains("0sim"));
    the_kernels_own_tests_pass(&lab);
    let again = lab.start("setup00000 lab sim").end();
    again.expect(0, "-0sim-");
    crate::server::the_doctor_finds_nothing_wrong(&lab);
    the_kernel_logged_no_fault(&lab);
}

fn the_kernels_own_tests_pass(lab: &Lab) {
    let log = lab.shell("sudo modprobe zerosim_kunit && sudo dmesg && sudo rmmod zerosim_kunit");
    assert!(log.contains("] ok 1 zerosim\n"), "{log}");
    let tests = [
        "irq_once_test",
        "pagetrap_test",
        "simclock_test",
        "zerosim_test",
    ];
    the_self_tests_pass(lab, &tests);
    a_direct_segment_is_contiguous(lab, self_test("pagetrap_test").to_str().unwrap());
}

pub fn the_self_tests_pass(lab: &Lab, names: &[&str]) {
    for name in names {
        let output = lab.run_as_root(&self_test(name));
        let mut skips = output.lines().filter(|line| line.contains("SKIP"));
        let is_excused = |line: &str| EXCUSES.iter().any(|excuse| line.contains(excuse));
        assert!(skips.all(is_excused), "{output}");
    }
}

fn self_test(name: &str) -> PathBuf {
    let recipe = Recipe::new(&KernelOptions::default()).unwrap();
    let mut programs = recipe.build_self_tests().unwrap().into_iter();
    programs.find(|it| it.ends_with(name)).unwrap()
}

fn a_direct_segment_is_contiguous(lab: &Lab, self_test: &str) {
    let line =
        "run lab sim -v 512M --kernel 0sim --append reserve_mem=16M:2M:direct_segment --copy";
    let case = "badger.a_segment_has_one_offset_and_is_the_primary_region";
    let more = [self_test, "--", "./pagetrap_test", "-r", case];
    let ended = lab.start_words(&words(line, &more)).end().expect(0, "");
    assert!(ended.stdout.contains("pass:1 fail:0"), "{}", ended.stdout);
}

#[test]
fn the_store_loses_no_byte_and_keeps_no_memory() {
    no_byte_is_lost_and_no_memory_kept(&Lab::shared());
}

pub fn no_byte_is_lost_and_no_memory_kept(lab: &Lab) {
    let before = free_kib(lab);
    lab.succeed("stress lab sim 1280M 2 --zswap 10 --results_dir stress");
    let summary = lab.results("stress").summary;
    assert!(summary.workload["checked_bytes"].as_u64() > Some(GIB));
    assert!(summary.workload["disk_bytes"].as_u64() > Some(0));
    assert!(summary.spilled_bytes_peak > 0);
    assert!(free_kib(lab) + 16 * 1024 > before);
}

pub fn free_kib(lab: &Lab) -> u64 {
    lab.shell(FREE_KIB).trim().parse().unwrap()
}

pub fn the_kernel_logged_no_fault(lab: &Lab) {
    let log = lab.shell("sudo dmesg");
    for sign in ["BUG:", "WARNING:", "Call Trace:", "Out of memory"] {
        assert!(!log.contains(sign), "{log}");
    }
}

#[test]
#[ignore = "slow"]
fn data_larger_than_the_host_comes_back_until_swap_is_full() {
    let lab = Lab::patched_as("--memory 512M");
    lab.succeed("setup00000 lab sim --swap --swap_size 768M");
    lab.start("stress lab sim 1G 1 -s 600M --incompressible")
        .end()
        .expect(0, "spilling to swap");

    lab.start("stress lab sim 4G 1 --incompressible --results_dir full")
        .end()
        .expect(1, "compresses less than")
        .expect(1, "ran out of room");
    assert_eq!(lab.results("full").summary.outcome, Outcome::Failed);

    lab.succeed("exp00000 lab sim 768M 1 -z --disable_zswap --results_dir verbatim");
    assert!(lab.results("verbatim").summary.spilled_bytes_peak > GIB / 4);
    the_kernel_logged_no_fault(&lab);
}

/// Only on this clock is the emulator sure to pause while the handler runs.
#[test]
#[ignore = "slow"]
fn a_counted_lab_delivers_each_interrupt_once() {
    let lab = Lab::patched_as("--clock counted");
    the_self_tests_pass(&lab, &["irq_once_test"]);
}

#[test]
#[ignore = "builds a second kernel"]
fn kasan_and_lockdep_find_nothing() {
    let lab = Lab::patched_as("--cores 2");
    let config = include_str!("../../../kernel-patches/debug.config");
    std::fs::write(lab.dir.path().join("debug.config"), config).unwrap();
    lab.succeed("setup00000 lab sim --host_kernel --kernel_config debug.config --trial_time 1h");
    the_kernels_own_tests_pass(&lab);
    no_byte_is_lost_and_no_memory_kept(&lab);
    crate::modules::loading_and_unloading_leak_nothing(&lab, 1);
}
