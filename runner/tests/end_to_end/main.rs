//! From nothing to a figure, on a real lab with the real kernel. The first run builds both.

mod accounts;
mod blame;
mod clock;
mod devices;
mod distributions;
mod faults;
mod huge_pages;
mod kernel;
mod lab;
mod manual;
mod own;
mod paper;
mod policies;
mod privacy;
mod runs;
mod server;
mod traps;
mod upgrade;

use std::{fs, thread};

use formats::lines::{HistogramLine, InsertLine, TouchLine};
use formats::paths::SUPERVISOR;
use formats::size::{GIB, PAGE};
use formats::summary::{Outcome, Summary};
use runner::kernel::{KernelOptions, Recipe};
use rustix::process::{Pid, Signal, kill_process};

use lab::Lab;

/// Settings that runs change, and the QEMUs that are running.
const HOST_STATE: &str = "cat /sys/kernel/mm/transparent_hugepage/enabled /proc/sys/vm/swappiness \
    /sys/module/kvm/parameters/tdp_mmu_free_tables /sys/module/kvm_*/parameters/[en]pt; \
    grep -l ^qemu /proc/[0-9]*/comm; true";

/// Sets `$stem` once the run in progress has some data.
const AWAIT_DATA: &str = "stem=$(cat /run/0sim/lock); \
    timeout 300 sh -c 'until [ -s \"$0\" ]; do sleep 1; done' vm_shared/results/$stem.out";

/// One test, because its steps share a lab that takes minutes to make. A lab keeps one core busy,
/// so half of them get a copy.
#[test]
fn from_nothing_to_a_figure() {
    let lab = Lab::new();
    thread::scope(|scope| {
        scope.spawn(|| Recipe::new(&KernelOptions::default())?.build());
        set_up(&lab);
    });
    let twin = Lab::new();
    lab.copy_to(twin.dir.path());
    thread::scope(|scope| {
        scope.spawn(|| take(&lab, MEASURING));
        take(&twin, USING);
    });
}

const MEASURING: &[fn(&Lab)] = &[
    memcached_fills_a_guest_four_times_the_lab,
    a_touch_times_every_page_under_shadow_paging,
    stock_mode_hides_nothing,
    server::the_doctor_finds_nothing_wrong,
    clock::single_operations_are_timed_with_and_without_a_guest,
    huge_pages::redis_has_them_in_a_small_guest,
    privacy::a_secret_is_recorded_by_name_alone,
    privacy::a_debugged_guest_is_out_of_others_reach,
    blame::a_guest_that_reboots_is_the_workloads_doing,
    blame::files_come_home_from_a_guest_that_is_out_of_memory,
    blame::a_kernels_warning_and_an_unknown_parameter_are_reported,
    blame::a_reader_that_leaves_ends_the_run_quietly,
    kernel::the_kernels_own_tests_pass,
    kernel::no_byte_is_lost_and_no_memory_kept,
];

const USING: &[fn(&Lab)] = &[
    own::text_stays_text_and_the_status_is_passed_on,
    own::a_snapshot_keeps_every_byte_and_a_damaged_one_is_refused,
    paper::the_mix_is_sampled_and_reported,
    paper::compaction_is_counted_and_the_host_restored,
    paper::a_missing_kernel_is_named,
    traps::a_command_on_far_memory_faults_more_with_less_of_it,
    traps::gups_misses_as_theory_says_and_all_in_its_segment,
    policies::a_workload_is_watched_on_fragmented_memory,
    a_guest_that_cannot_fit_is_refused,
    a_killed_workload_leaves_its_evidence,
    an_interrupt_cancels_and_a_busy_host_says_so,
    a_killed_supervisor_is_cleaned_up_after,
    runs::a_run_outlives_its_watcher,
];

fn take(lab: &Lab, steps: &[fn(&Lab)]) {
    // sshd may answer before KVM's module is loaded.
    lab.shell("sudo udevadm settle");
    let as_found = lab.shell(HOST_STATE);
    for step in steps {
        step(lab);
        assert_eq!(lab.shell(HOST_STATE), as_found);
    }
    kernel::the_kernel_logged_no_fault(lab);
}

fn set_up(lab: &Lab) {
    let boot_id = || lab.shell("cat /proc/sys/kernel/random/boot_id");
    lab.succeed("lab up --memory 1G");
    let first_boot = boot_id();
    lab.succeed("lab up");
    assert_eq!(boot_id(), first_boot);

    lab.succeed("setup00000 lab sim --host_dep --swap --create_vm");
    stock_mode_needs_no_patched_kernel(lab);

    lab.succeed("setup00000 lab sim");
    let patched_boot = boot_id();
    assert_eq!(lab.shell("cat /proc/sys/kernel/softlockup_panic"), "0\n");
    let repeat = lab.succeed("setup00000 lab sim");
    assert!(repeat.stderr.contains("already done"), "{}", repeat.stderr);
    assert_eq!(boot_id(), patched_boot);
}

fn memcached_fills_a_guest_four_times_the_lab(lab: &Lab) {
    let ended = lab.succeed("--print_results_path exp00000 lab sim 4 1 -m --results_dir memcached");
    let run = lab.results("memcached");
    let Summary {
        workload, fidelity, ..
    } = &run.summary;
    assert_eq!(run.summary.outcome, Outcome::Completed);
    assert!(run.summary.guest_bytes >= 4 * run.summary.host_bytes);
    assert_eq!(run.summary.spilled_bytes_peak, 0);

    let items = workload["items_sent"].as_u64().unwrap();
    assert!(items * InsertLine::ITEM_BYTES > 3 * GIB);
    assert_eq!(workload["items_in_server"], items);
    assert_eq!(workload["values_read_back"], 32);
    assert!(
        run.lines::<InsertLine>("out")
            .iter()
            .map(|line| line.index)
            .eq((0..items).step_by(100))
    );

    assert!(
        0.0 < run.summary.guest_seconds && run.summary.guest_seconds < run.summary.wall_seconds
    );
    assert!(fidelity.hidden_seconds > 0.0);
    assert!(
        (0.99..1.05).contains(&fidelity.sleep_seconds.unwrap()),
        "{fidelity:?}"
    );

    let on_host = ended.stdout.trim_end().strip_prefix("RESULTS: ").unwrap();
    assert_eq!(lab.shell(&format!("cat {on_host}out")), run.read("out"));
    assert_eq!(lab.shell(&format!("stat -c %U {on_host}* | uniq")), "sim\n");
    assert!(run.read("time").contains("\nWorkload: "));
    assert_eq!(
        run.read("params").parse::<serde_json::Value>().unwrap()["app"],
        "Memcached"
    );

    let data = run
        .json
        .strip_prefix(&lab.dir)
        .unwrap()
        .with_extension("out");
    lab.succeed(&format!(
        "plot memcached_gen_data-time_per_op sim:{} -o figure.svg",
        data.display()
    ));
    assert!(
        fs::read_to_string(lab.dir.path().join("figure.svg"))
            .unwrap()
            .contains("<svg")
    );
}

fn a_touch_times_every_page_under_shadow_paging(lab: &Lab) {
    lab.succeed("exp00000 lab sim 512M 1 -c -s 64M --disable_ept --results_dir touch");
    let run = lab.results("touch");
    assert!(run.summary.machine.shadow_paging);
    let pages = (64 << 20) / PAGE;
    let lines = run.lines("out");
    let [TouchLine::First(_), TouchLine::Last(last), ref samples @ ..] = lines[..] else {
        panic!("no header");
    };
    assert_eq!(
        (samples.len() as u64, samples.last()),
        (pages, Some(&TouchLine::Sample(last)))
    );
    assert_eq!(
        run.lines::<HistogramLine>("hist")
            .iter()
            .map(|line| line.count)
            .sum::<u64>(),
        pages
    );
}

fn stock_mode_hides_nothing(lab: &Lab) {
    lab.succeed("exp00000 lab sim 1536M 1 -z --stock --results_dir stock");
    let summary = lab.results("stock").summary;
    assert_eq!(
        (summary.outcome, summary.fidelity.hidden_seconds),
        (Outcome::Completed, 0.0)
    );
    assert!(summary.stored_bytes_peak > 0);
}

fn stock_mode_needs_no_patched_kernel(lab: &Lab) {
    lab.start("exp00000 lab sim 1 1 -z")
        .end()
        .expect(3, "or add --stock");
    lab.succeed("exp00000 lab sim 1 1 -z --stock --results_dir debian");
    let summary = lab.results("debian").summary;
    assert!(!summary.machine.host_kernel.contains("0sim"));
    assert!(summary.stored_bytes_peak > 0);
}

fn a_guest_that_cannot_fit_is_refused(lab: &Lab) {
    lab.start("exp00000 lab sim 32T 1 -z")
        .end()
        .expect(2, "The largest that would work is");
}

fn a_killed_workload_leaves_its_evidence(lab: &Lab) {
    let running = lab.start_filling("killed");
    lab.shell(&format!("{AWAIT_DATA} && sudo {SUPERVISOR} kill $stem"));
    running.end().expect(1, "killed by signal 9");

    let run = lab.results("killed");
    assert_eq!(run.summary.outcome, Outcome::Failed);
    assert!(!run.lines::<InsertLine>("out").is_empty());
    let sim = run.read("sim");
    let (host_log, guest_log) = sim.split_once("dmesg (Guest)").unwrap();
    assert!(host_log.contains("Linux version") && guest_log.contains("Linux version"));
}

fn an_interrupt_cancels_and_a_busy_host_says_so(lab: &Lab) {
    let running = lab.start_filling("cancelled");
    lab.start("exp00000 lab sim 1 1 -z").end().expect(3, "busy");
    kill_process(Pid::from_child(&running.child), Signal::INT).unwrap();
    running.end().expect(1, "cancelled");
    assert_eq!(lab.results("cancelled").summary.outcome, Outcome::Cancelled);

    lab.start("exp00000 lab sim 8 1 -m --timeout 1 --results_dir late")
        .end()
        .expect(1, "time limit");
    assert_eq!(lab.results("late").summary.outcome, Outcome::TimedOut);
}

fn a_killed_supervisor_is_cleaned_up_after(lab: &Lab) {
    let running = lab.start_filling("orphan");
    lab.shell(&format!(
        "{AWAIT_DATA} && sudo kill -9 $(cat {}/$stem/pid)",
        formats::paths::RUNS
    ));
    running.end().expect(3, "the supervisor ended");
    assert_eq!(lab.results("orphan").summary.outcome, Outcome::Failed);
    lab.shell("timeout 60 sh -c 'while grep -qs ^qemu /proc/[0-9]*/comm; do sleep 1; done'");
}
