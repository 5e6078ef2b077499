//! Studies of many runs: they resume, and they find what was planted.

use std::fs;

use serde_json::Value;

use crate::lab::{Lab, words};

/// How many runs of a time loop the host has been asked for.
fn time_loops(lab: &Lab) -> usize {
    let files = lab.shell("ls vm_shared/results 2> /dev/null; true");
    files
        .lines()
        .filter(|it| it.contains("time_loop") && it.ends_with(".params"))
        .count()
}

#[test]
fn a_scale_that_is_killed_resumes_and_is_drawn_again() {
    let lab = &Lab::shared();
    let line = "scale 8M 16M 32M --json -- exp00010 lab sim time_mmap_touch {size} -z";
    let mut first = lab.start(line);
    first.await_line("Run 3 of 3");
    first.child.kill().unwrap();
    first.child.wait().unwrap();

    let resumed = lab.succeed(line);
    assert_eq!(resumed.stderr.matches("already done").count(), 2);
    let growth: Value = resumed.stdout.parse().unwrap();
    let filled = growth
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["metric"] == "filled_bytes");
    assert!((filled.unwrap()["exponent"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    assert!(!lab.dir.path().join("results/scale.ledger").exists());

    assert_eq!(
        lab.succeed("scale results --json -o again.svg").stdout,
        resumed.stdout
    );
    assert!(
        fs::read_to_string(lab.dir.path().join("again.svg"))
            .unwrap()
            .contains(">16M<")
    );
}

#[test]
fn a_scale_can_vary_the_cores() {
    let lab = &Lab::shared();
    let line = "scale 1 2 --metric seen=(.+) -o cores.svg -- run lab sim -v 512M --cores {cores} \
        --results_dir cores -- nproc";
    let table = lab.succeed(line).stdout;
    assert!(table.contains("cores^1.00"), "{table}");
    let again = lab.succeed("scale cores --metric seen=(.+) -o cores.svg");
    assert_eq!(again.stdout, table);
    let refusal = lab.start("scale 1 2G -- run lab sim --cores {cores} -- nproc");
    refusal.end().expect(2, "a whole number");
}

#[test]
fn a_scale_shows_what_finished_before_a_failure() {
    let lab = &Lab::shared();
    let line =
        "scale 8M 16M 60T --metric filled_bytes -- exp00010 lab sim time_mmap_touch {size} -z";
    let ended = lab.start(line).end().expect(2, "the same command resumes");
    assert!(ended.stdout.contains("16777216"), "{}", ended.stdout);
}

#[test]
fn compare_judges_each_metric_of_like_runs() {
    let lab = &Lab::shared();
    let before = time_loops(lab);
    let metrics = "--metric timed_cycles --metric seconds --tolerance 1000000";
    let line = format!(
        "compare 10 20 --repeats 2 --json {metrics} -- exp00010 lab sim time_loop {{side}}"
    );
    let comparisons: Value = lab.succeed(&line).stdout.parse().unwrap();
    assert_eq!(
        [&comparisons[0]["verdict"], &comparisons[1]["verdict"]],
        ["same"; 2]
    );
    assert_eq!(time_loops(lab), before + 4);

    lab.succeed("exp00010 lab sim time_mmap_touch 8M -z");
    lab.start("compare results results")
        .end()
        .expect(2, "differ in their experiment");
}

#[test]
fn a_papers_finding_is_reproduced() {
    let lab = &Lab::shared();
    let line = "reproduce lab sim --size 1 --only fig3a";
    let first = lab.succeed(line);
    assert!(first.stdout.contains("Figure 3a") && !first.stdout.contains("Not measured"));
    let before = time_loops(lab);
    assert_eq!(lab.succeed(line).stdout, first.stdout);
    assert_eq!(time_loops(lab), before);
}

#[test]
#[ignore = "slow"]
fn scale_and_compare_find_what_was_planted() {
    let lab = Lab::patched_as("--clock counted");
    let count = |rounds: &str| format!("for ((i = 0; i < {rounds}; i++)); do :; done");
    let study = |line: &str, rounds: &str, status| -> Value {
        let ended = lab
            .start_words(&words(line, &["--", "bash", "-c", &count(rounds)]))
            .end();
        serde_json::from_str(&ended.expect(status, "").stdout).unwrap()
    };

    let scale = "scale 1 2 4 --json --metric seconds -- run lab sim -v {size}";
    for (rounds, is_quadratic) in [
        ("GUEST_BYTES >> 17", false),
        ("(GUEST_BYTES >> 24) ** 2", true),
    ] {
        let growth = study(scale, &format!("({rounds})"), 0);
        assert_eq!(growth[0]["faster_than_linear"], is_quadratic, "{growth}");
    }
    lab.succeed("run lab sim -v 512M --save booted -- true");
    for (b, verdict, status) in [("20001", "same", 0), ("21000", "worse", 1)] {
        let flags = "--repeats 3 --json --fail_on_regression";
        let line = format!("compare 20000 {b} {flags} -- run lab sim -v 512M --restore booted");
        assert_eq!(study(&line, "{side}", status)["verdict"], verdict);
    }
}

#[test]
#[ignore = "slow"]
fn the_simulator_passes_its_validation_only_with_time_hidden() {
    let lab = Lab::patched_as("--memory 1G --clock counted");
    let line = "reproduce lab sim --size 2 -C 2 --only fig3,fig4a,fig4b";
    for (flag, verdict) in [("", "| holds"), (" --disable_tsc", "| does not hold")] {
        let table = lab.succeed(&format!("{line}{flag}")).stdout;
        assert_eq!(table.matches(verdict).count(), 5, "{table}");
    }
}

#[test]
#[ignore = "slow"]
fn a_reproduction_survives_being_killed() {
    let lab = Lab::patched();
    let line = "reproduce lab sim --size 2 -C 2";
    let mut first = lab.start_working(line);
    first.child.kill().unwrap();
    first.child.wait().unwrap();

    let ended = lab.succeed(line);
    assert!(!ended.stdout.contains("Not measured"), "{}", ended.stdout);
    let runs = || lab.shell("ls vm_shared/results/*.json");
    let before = runs();
    // The run, and its control.
    assert_eq!(before.matches("workload_time_loop").count(), 2);
    lab.succeed(line);
    assert_eq!(runs(), before);
}
