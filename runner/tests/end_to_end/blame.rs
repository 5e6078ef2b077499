//! What a user's command or kernel does to the guest is named, and never put down to the host.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use formats::summary::{Blame, Outcome};

use crate::lab::{Ended, Lab, Run, words};

/// Runs a line of bash in a small guest, with its results in the folder `name`.
fn run(lab: &Lab, name: &str, flags: &str, script: &str) -> Ended {
    let line = format!("run lab sim --results_dir {name} {flags} -- bash -c");
    lab.start_words(&words(&line, &[script])).end()
}

fn blame(run: &Run) -> Blame {
    run.summary.failure.as_ref().unwrap().blame
}

fn collected(run: &Run, name: &str) -> String {
    fs::read_to_string(run.json.with_extension("collected").join(name)).unwrap()
}

#[test]
fn a_guest_that_reboots_is_the_workloads_doing() {
    let lab = &Lab::shared();
    run(lab, "reboot", "-v 256M", "echo b > /proc/sysrq-trigger")
        .expect(1, "the guest rebooted, which");
    assert_eq!(blame(&lab.results("reboot")), Blame::Workload);
}

#[test]
fn files_come_home_from_a_guest_that_is_out_of_memory() {
    let lab = &Lab::shared();
    let script = "echo kept > target; ln -s /root/target link; dd if=/dev/zero of=/dev/shm/x bs=1M";
    let ended = run(lab, "oom", "-v 300M --collect link", script);
    assert!(ended.stderr.contains("out of memory"), "{}", ended.stderr);
    let run = lab.results("oom");
    assert_eq!(blame(&run), Blame::Workload);
    assert_eq!(collected(&run, "link"), "kept\n");
}

#[test]
fn a_kernels_warning_and_an_unknown_parameter_are_reported() {
    let lab = &Lab::shared();
    let flags = "-v 256M --append rcutree.rcu_fanout_leaf=1 --append no_such=512";
    run(lab, "warn", flags, "true").expect(0, "WARNING: CPU");
    let summary = lab.results("warn").summary;
    assert!(summary.kernel_warnings[0].contains("kernel/rcu/tree.c"));
    assert!(summary.kernel_warnings[1].starts_with("Tainted: W"));
    assert!(summary.warnings.iter().any(|it| it.contains("no_such=512")));
}

#[test]
fn a_reader_that_leaves_ends_the_run_quietly() {
    let lab = &Lab::shared();
    let mut runner = lab.runner();
    runner.args(words(
        "run lab sim -v 256M --timeout 5m --results_dir yes -- yes",
        &[],
    ));
    let mut runner = (runner.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()).unwrap();
    let first = BufReader::new(runner.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "y");

    let ended = runner.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&ended.stderr);
    assert_eq!(ended.status.code(), Some(141), "{stderr}");
    assert!(!stderr.contains("error"), "{stderr}");
    assert_eq!(lab.results("yes").summary.outcome, Outcome::Cancelled);
}

#[test]
#[ignore = "slow"]
fn whatever_befalls_a_guest_is_named() {
    let lab = Lab::patched();
    let sysrq = |key| format!("echo {key} > /proc/sysrq-trigger; sleep 600");
    let hang = format!("sysctl kernel.panic=0; {}", sysrq('c'));
    let warning = "--fail_on_kernel_warning --append rcutree.rcu_fanout_leaf=1";
    for (name, flags, script, cause) in [
        ("off", "-v 256M", sysrq('o'), "powered itself off"),
        ("panic", "-v 256M", sysrq('c'), "Kernel panic"),
        ("hang", "-v 256M", hang, "the guest hangs"),
        (
            "strict",
            &format!("-v 256M {warning}"),
            "true".into(),
            "rcu/tree.c",
        ),
    ] {
        run(&lab, name, flags, &script).expect(1, cause);
        assert_eq!(blame(&lab.results(name)), Blame::Workload);
    }

    let massacre = "echo kept > file; kill -9 -1; sleep 600";
    run(&lab, "massacre", "-v 256M --collect file", massacre).expect(1, "signal 9");
    assert_eq!(collected(&lab.results("massacre"), "file"), "kept\n");

    let refused = "-v 256M --append sysctl.vm.swappiness=900";
    run(&lab, "refused", refused, "true").expect(2, "refuses sysctl.vm.swappiness=900");
    lab.start("run lab sim -v 1 -- absent")
        .end()
        .expect(127, "--package");
}
