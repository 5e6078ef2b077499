//! The validation experiments, and guests whose clocks are given a hard time.

use formats::summary::Summary;

use crate::lab::Lab;

/// Freezes the thread of vCPU 1 for a minute, in a control group of its own below QEMU's.
const STALL: &str = r#"sudo sh -euc '
    thread=$(dirname "$(grep -ls "^CPU 1/KVM" /proc/[0-9]*/task/*/comm)")
    group=/sys/fs/cgroup$(sed -n s/^0:://p "$thread/cgroup")/stall
    mkdir "$group"
    echo threaded > "$group/cgroup.type"
    basename "$thread" > "$group/cgroup.threads"
    sleep 2
    echo 1 > "$group/cgroup.freeze"
    sleep 60
    grep -x "frozen 1" "$group/cgroup.events"
    basename "$thread" > "$group/../cgroup.threads"
    rmdir "$group"
'"#;

#[test]
fn single_operations_are_timed_with_and_without_a_guest() {
    let lab = &Lab::shared();
    lab.succeed("exp00002 lab sim 1000 -L 2 -C 2 -v 512M -s 64M --results_dir locality");
    let run = lab.results("locality");
    for kind in ["local", "nonlocal"] {
        assert_eq!(run.lines::<u64>(kind).len(), 2000);
    }

    lab.succeed("exp00010 lab sim time_loop 70000 --results_dir bare_loop");
    let stamps = lab.results("bare_loop").lines::<u64>("out");
    assert!(stamps.len() == 70000 && stamps.is_sorted());

    lab.succeed("exp00010 lab sim memcached 64M --results_dir bare_memcached");
    let summary = lab.results("bare_memcached").summary;
    assert_eq!(summary.guest_bytes, 0);
    assert_eq!(summary.workload["items_in_server"], 128);
    lab.shell("! grep -s ^memcached /proc/[0-9]*/comm && ! grep root.img /proc/mounts");

    let busy = lab.start("exp00009 lab sim 1 1 -z");
    busy.end().expect(3, "--host_bmks");
}

/// Its marks, but for uncertain time: turns on an emulated core are too long to place contact.
fn upsets(summary: &Summary) -> Vec<&str> {
    let marks = summary.fidelity.marks.iter().map(String::as_str);
    marks
        .filter(|mark| !mark.contains("--quantum"))
        .collect::<Vec<_>>()
}

fn seconds(summary: &Summary, fact: &str) -> f64 {
    summary.workload[fact].as_f64().unwrap() / (summary.tsc_khz as f64 * 1e3)
}

#[test]
fn a_contended_lock_takes_the_sum_of_its_sections_or_the_run_is_marked() {
    let lab = Lab::patched_as("--memory 1G --clock counted");
    let check = |dir: &str, flags: &str| {
        let steady = "--append cryptomgr.notests";
        lab.succeed(&format!(
            "clock_check lab sim 512M 4 {steady} --results_dir {dir} {flags}"
        ));
        lab.results(dir).summary
    };
    let timed = |kind: &str, dir: &str, flags: &str| {
        let summary = check(dir, &format!("--share {kind}{flags}"));
        let alone = seconds(&summary, &format!("{kind}_alone_cycles"));
        let error = (seconds(&summary, &format!("{kind}_cycles")) - alone).abs();
        assert!(error < summary.fidelity.uncertain_seconds, "{summary:?}");
        (error / alone, summary.fidelity.marks)
    };
    let (error, _) = timed("lock", "usual", "");
    assert!(error < 0.03, "{error}");
    let (error, marks) = timed("lock", "coarse", " --quantum 100000");
    assert!(error < 0.03 || marks.len() == 1, "{error}: {marks:?}");
    let (error, marks) = timed("busy_lock", "no_pause", "");
    assert_eq!(marks.len(), 1, "{error}");

    // Only this clock's timers are never late, so only here is the limit on drift exact.
    let summary = check("drift", "--drift 20ms");
    let lead = summary.workload["worst_lead_cycles"].as_u64().unwrap();
    assert!(
        (1..=summary.fidelity.drift_limit_cycles).contains(&lead),
        "{lead}"
    );
}

#[test]
fn the_host_stays_out_of_deep_sleep_during_a_run_and_no_longer() {
    let lab = &Lab::shared();
    let micros = || lab.shell("sudo od -An -td4 -N4 /dev/cpu_dma_latency");
    let before = micros();
    let mut running = lab.start("exp00002 lab sim 1000 -t -v 512M --results_dir awake");
    running.await_line("Booting a guest");
    assert_eq!(micros().trim(), "2");
    running.end().expect(0, "");
    assert_eq!(micros(), before);
}

#[test]
#[ignore = "slow"]
fn the_host_compiles_during_a_run_and_no_longer() {
    let lab = Lab::patched();
    lab.succeed("setup00000 lab sim --host_bmks");
    lab.succeed("exp00009 lab sim 1 1 -z --results_dir busy");
    assert!(lab.results("busy").read("kbuild").contains("  CC "));
    lab.shell("! grep -sx -e make -e cc1 /proc/[0-9]*/comm");
}

#[test]
#[ignore = "slow"]
fn a_vcpu_that_stalls_for_a_minute_sees_no_jump() {
    let lab = Lab::patched();
    let stalled = |dir: &str, flags: &str| {
        let line = format!("clock_check lab sim 1 2 --drift 10s --results_dir {dir}{flags}");
        let running = lab.start_working(&line);
        lab.shell(STALL);
        running.end().expect(0, "");
        lab.results(dir).summary
    };

    let hidden = stalled("hidden", "");
    assert!(seconds(&hidden, "longest_step_cycles") < 1.0);
    assert_eq!(hidden.workload["backward_steps"], 0);
    assert_eq!(upsets(&hidden), [""; 0]);

    let shown = stalled("shown", " --disable_tsc");
    assert!(seconds(&shown, "longest_step_cycles") > 50.0);
}

#[test]
#[ignore = "slow"]
fn twenty_boots_in_a_row_keep_time() {
    let lab = Lab::patched();
    for boot in 0..20 {
        lab.succeed(&format!(
            "exp00002 lab sim 1000 -t -v 4 -C 8 --results_dir {boot}"
        ));
        let summary = lab.results(&boot.to_string()).summary;
        assert_eq!(upsets(&summary), [""; 0], "boot {boot}");
    }
}
