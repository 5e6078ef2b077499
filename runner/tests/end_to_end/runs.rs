//! Leaving a run, coming back to it, and ending it.

use formats::lines::InsertLine;
use formats::paths::SUPERVISOR;
use formats::summary::Outcome;
use rustix::process::{Pid, Signal, kill_process};

use crate::lab::Lab;

/// Sets `$stem` once the run in progress has some data.
pub const AWAIT_DATA: &str = "stem=$(cat /run/0sim/lock); \
    timeout 300 sh -c 'until [ -s \"$0\" ]; do sleep 1; done' vm_shared/results/$stem.out";

#[test]
fn a_run_outlives_its_watcher() {
    let lab = &Lab::shared();
    let latest = || {
        let runs = lab.succeed("status lab sim").stdout;
        runs.lines().last().unwrap().to_owned()
    };

    let mut watcher = lab.start_filling("abandoned");
    kill_process(Pid::from_child(&watcher.child), Signal::HUP).unwrap();
    watcher.child.wait().unwrap();
    assert!(latest().contains(" running "));
    lab.succeed("cancel lab sim");
    assert!(latest().contains(" cancelled "));
    lab.succeed("fetch lab sim --results_dir abandoned");
    assert_eq!(lab.results("abandoned").summary.outcome, Outcome::Cancelled);

    let stem = (lab.succeed("exp00010 lab sim time_loop 1000 --detach")).stdout;
    let (stem, id) = (stem.trim(), stem.trim().rsplit('-').next().unwrap());
    let attach = format!("attach lab sim {id} --results_dir detached --print_results_path");
    assert!(lab.succeed(&attach).stdout.contains(stem));
    assert_eq!(lab.results("detached").read("out").lines().count(), 1000);

    let unknown = lab.start("attach lab sim 00000000");
    unknown.end().expect(2, "no run named");
}

#[test]
fn a_killed_workload_leaves_its_evidence() {
    let lab = &Lab::shared();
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

#[test]
fn an_interrupt_cancels_and_a_busy_host_says_so() {
    let lab = &Lab::shared();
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

#[test]
fn a_killed_supervisor_is_cleaned_up_after() {
    let lab = &Lab::shared();
    let running = lab.start_filling("orphan");
    lab.shell(&format!(
        "{AWAIT_DATA} && sudo kill -9 $(sudo cat {}/$stem/pid)",
        formats::paths::RUNS
    ));
    running.end().expect(3, "the supervisor ended");
    assert_eq!(lab.results("orphan").summary.outcome, Outcome::Failed);
    lab.shell("timeout 60 sh -c 'while grep -qs ^qemu /proc/[0-9]*/comm; do sleep 1; done'");
}

#[test]
fn a_run_is_labelled_repeated_and_removed() {
    let lab = &Lab::shared();
    lab.succeed(
        "policy lab sim time_loop 1000 --label baseline --monitor vmstat --results_dir first",
    );
    assert!(
        lab.succeed("status lab sim")
            .stdout
            .contains("\"baseline\"")
    );
    let first = lab.results("first");
    lab.succeed(&format!(
        "rerun {} --results_dir again",
        first.json.display()
    ));
    let again = lab.results("again");
    assert_eq!(again.read("params"), first.read("params"));
    assert!(again.read("vmstat").contains("pgfault"));

    let [first, again] =
        [first, again].map(|run| run.json.file_stem().unwrap().display().to_string());
    let is_on_host = |stem: &str| {
        lab.shell("sudo ls vm_shared/results /var/lib/0sim/runs")
            .contains(stem)
    };
    lab.succeed("clean lab sim --older_than 1000d");
    lab.succeed(&format!("clean lab sim {first} --dry_run"));
    assert!(is_on_host(&first));
    lab.succeed(&format!("clean lab sim {first}"));
    assert!(!is_on_host(&first) && is_on_host(&again));
}
