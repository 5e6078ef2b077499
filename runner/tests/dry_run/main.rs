//! The job that each command in the manual comes to. `UPDATE_EXPECT=1` records them again.

mod artifacts;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;

const COMMANDS: &str = include_str!("commands.txt");
const PROFILE: &str = "huge,mmap,100\n";

#[test]
fn every_job_is_as_recorded() {
    let dir = users_files();
    let mut snapshots = BTreeMap::<&str, String>::new();
    for line in COMMANDS.lines() {
        let command = line.split(' ').next().unwrap();
        let snapshot = snapshots.entry(command).or_default();
        writeln!(snapshot, "$ runner {line}").unwrap();
        for job in jobs(dir.path(), line) {
            writeln!(snapshot, "{}", describe(job, dir.path())).unwrap();
        }
    }
    for (command, snapshot) in snapshots {
        expect_test::expect_file![format!("snapshots/{command}.txt")].assert_eq(&snapshot);
    }
}

#[test]
fn every_job_is_repeated_from_its_params() {
    let dir = users_files();
    for line in COMMANDS.lines().filter(|it| !it.starts_with("reproduce ")) {
        let job: Value = dry_run(dir.path(), line).parse().unwrap();
        fs::write(dir.path().join("run.params"), job["params"].to_string()).unwrap();
        let again = dry_run(dir.path(), "rerun run.params").parse().unwrap();
        assert_eq!(
            describe(again, dir.path()),
            describe(job, dir.path()),
            "{line}"
        );
    }
}

/// A folder with the files that the commands name.
fn users_files() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let spec = dir.path().join("run_base_refspeed.0000");
    fs::create_dir(&spec).unwrap();
    fs::write(spec.join("speccmds.cmd"), "").unwrap();
    fs::write(dir.path().join("bench"), "").unwrap();
    fs::write(dir.path().join("canneal.csv"), PROFILE).unwrap();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
    // The runner would resolve a link, and record where the checkout is.
    let copied = Command::new("cp")
        .args(["-r", examples])
        .arg(dir.path())
        .status();
    assert!(copied.unwrap().success());
    dir
}

/// `reproduce` prints other commands, whose jobs are what must stay the same.
fn jobs(dir: &Path, line: &str) -> Vec<Value> {
    let output = dry_run(dir, line);
    if !line.starts_with("reproduce ") {
        return vec![output.parse().unwrap()];
    }
    let profile = Regex::new(r"results/(\S+\.profile)").unwrap();
    for name in profile.captures_iter(&output) {
        fs::write(dir.join(&name[1]), PROFILE).unwrap();
    }
    let output = profile.replace_all(&output, "$1");
    let lines = output.lines().map(|it| it.strip_prefix("runner ").unwrap());
    lines.flat_map(|line| jobs(dir, line)).collect()
}

fn dry_run(dir: &Path, line: &str) -> String {
    let mut words = shlex::split(line).unwrap();
    words.insert(words.len().min(3), "--dry_run".into());
    let mut runner = Command::new(env!("CARGO_BIN_EXE_runner"));
    let output = runner.args(words).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A line for each part of the job, less what differs from one build or moment to the next.
fn describe(mut job: Value, dir: &Path) -> String {
    let time_and_id = Regex::new(r"-\d{4}(-\d\d){5}-\w{8}$").unwrap();
    job["stem"] = time_and_id
        .replace(job["stem"].as_str().unwrap(), "")
        .into();
    // A flag that a later release adds is recorded as unset, and changes no run.
    let params = job["params"].as_object_mut().unwrap();
    params.retain(|name, value| {
        let is_unset = ["null", "false", "[]"].contains(&&*value.to_string());
        !is_unset && !name.starts_with("runner_")
    });
    if let Some(Value::Object(file)) = params.get_mut("file") {
        file.remove("text");
    }
    let parts = job.as_object().unwrap().iter();
    let text: String = parts
        .map(|(name, part)| format!("  {name}: {part}\n"))
        .collect();
    text.replace(dir.to_str().unwrap(), ".")
}
