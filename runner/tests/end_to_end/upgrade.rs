//! What a release stored opens whole today: its lab, results, job database and snapshots.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use formats::paths::GUEST_DISK;
use formats::summary::Outcome;
use runner::wait;
use serde_json::Value;

use crate::lab::{Lab, words};

const RELEASE: &str = "6762265";
const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// It stays in a snapshot's memory, on its disk, and in a process that is running there.
const FILL: &str = "head -c 8M /dev/urandom > /dev/shm/data; sha256sum /dev/shm/data > sum
    setsid --fork sleep 99999 < /dev/null &> /dev/null; until pgrep -x sleep; do :; done";
const CHECK: &str = "sha256sum --check sum && pgrep -x sleep > /dev/null";

#[test]
#[ignore = "builds the release and its kernel"]
fn what_the_release_stored_opens_today() {
    let (released, today) = (build_release(), build(WORKSPACE.as_ref()));
    let mut lab = Lab::new();
    lab.program = released.join("runner");
    lab.succeed("lab up --memory 1G");
    lab.succeed("setup00000 lab sim");
    lab.succeed("exp00000 lab sim 1 1 -m --results_dir old");
    bash(&lab, "-v 1 --save filled", FILL);
    let jobs = fill_job_database(&JobServer::start(&released, &lab));
    lab.succeed("lab down");

    lab.program = today.join("runner");
    lab.succeed("setup00000 lab sim");
    replace_disk(&lab);

    results_are_read(&lab);
    assert_has(&JobServer::start(&today, &lab).list(), &jobs);
    bash(&lab, "-v 1 --restore filled --save again", CHECK);
    bash(&lab, "-v 1 --restore again", CHECK);
}

/// Does to the guests' disk what the setup of a release with other packages will.
fn replace_disk(lab: &Lab) {
    let inode = || lab.shell(&format!("stat --format %i {GUEST_DISK}"));
    let before = inode();
    lab.shell(&format!("echo other | sudo tee {GUEST_DISK}.recipe"));
    lab.succeed("setup00000 lab sim");
    assert_ne!(inode(), before);
}

fn results_are_read(lab: &Lab) {
    let old = lab.results("old");
    assert_eq!(old.summary.outcome, Outcome::Completed);
    let stem = old.json.file_stem().unwrap().to_str().unwrap();
    lab.succeed(&format!("attach lab sim {stem} --results_dir fetched"));
    let fetched = lab.results("fetched");
    for extension in &old.summary.files {
        assert_eq!(fetched.read(extension), old.read(extension));
    }
    lab.succeed("report old -o report.html");
    let report = fs::read_to_string(lab.dir.path().join("report.html")).unwrap();
    assert!(report.contains(stem) && report.contains("<svg"));
}

fn fill_job_database(server: &JobServer) -> Value {
    server.j("machine add lab small");
    server.j("var set SIZE 256M");
    let tag = server.j("job tag new");
    let command = "exp00000 {MACHINE} sim {SIZE} 1 {PATTERN}";
    server.j_words(&[
        "job",
        "matrix",
        "add",
        "small",
        command,
        "jobs",
        "PATTERN=-z,-c",
    ]);
    server.j("job wait");
    server.j_words(&[
        "job",
        "add",
        "absent",
        "doctor",
        "jobs",
        "--tag",
        tag.trim(),
    ]);
    server.list()
}

/// Later releases may say more, but all that was said before must still be.
fn assert_has(today: &Value, before: &Value) {
    match (today, before) {
        (Value::Object(today), Value::Object(before)) => {
            (before.iter()).for_each(|(key, value)| assert_has(&today[key], value));
        }
        (Value::Array(today), Value::Array(before)) => {
            assert_eq!(today.len(), before.len());
            (today.iter().zip(before)).for_each(|(today, before)| assert_has(today, before));
        }
        _ => assert_eq!(today, before),
    }
}

fn bash(lab: &Lab, flags: &str, script: &str) {
    let line = format!("run lab sim {flags} -- bash -c");
    lab.start_words(&words(&line, &[script]))
        .end()
        .expect(0, "");
}

fn build_release() -> PathBuf {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(RELEASE);
    let unpack = r#"mkdir -p "$2" && git archive "$1" | tar --extract --directory "$2""#;
    let mut shell = Command::new("bash");
    shell.args(["-o", "pipefail", "-c", unpack, "bash", RELEASE]);
    output(shell.arg(&source).current_dir(WORKSPACE));
    build(&source)
}

/// Returns the folder that has a source tree's programs.
fn build(source: &Path) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--workspace", "--target-dir", "target"]);
    output(cargo.current_dir(source));
    source.join("target/debug")
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

struct JobServer<'a> {
    programs: &'a Path,
    lab: &'a Lab,
    process: Child,
}

impl<'a> JobServer<'a> {
    fn start(programs: &'a Path, lab: &'a Lab) -> Self {
        let mut server = Self::command(programs, lab, "expjobserver");
        let process = server.arg(&lab.program).arg("logs").spawn().unwrap();
        wait::until("the job server", Duration::from_secs(60), || {
            let ping = Self::command(programs, lab, "j").arg("ping").output()?;
            let answer = ping.status.success().then_some(());
            Ok(answer.ok_or(anyhow::anyhow!("{ping:?}")).into())
        })
        .unwrap();
        Self {
            programs,
            lab,
            process,
        }
    }

    fn command(programs: &Path, lab: &Lab, name: &str) -> Command {
        let dir = lab.dir.path();
        let mut command = Command::new(programs.join(name));
        command.current_dir(dir);
        command.env("XDG_STATE_HOME", dir);
        command
    }

    fn j(&self, line: &str) -> String {
        self.j_words(&words(line, &[]))
    }

    fn j_words(&self, words: &[&str]) -> String {
        output(Self::command(self.programs, self.lab, "j").args(words))
    }

    /// All that its database holds. The tag is 0 and the matrix 1.
    fn list(&self) -> Value {
        let lists = [
            "machine ls",
            "var ls",
            "job ls",
            "job tag ls 0",
            "job matrix ls 1",
        ];
        let list = |what| self.j(&format!("{what} --json")).parse::<Value>().unwrap();
        lists.map(list).into_iter().collect()
    }
}

impl Drop for JobServer<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
