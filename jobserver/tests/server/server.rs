//! A server in a folder of its own, driven through `j` as a user would.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/stand-in.sh");
const PATIENCE: Duration = Duration::from_secs(120);

pub type Row = BTreeMap<String, String>;

pub struct Server {
    pub dir: TempDir,
    pub args: Vec<String>,
    pub env: Vec<(&'static str, OsString)>,
    pub process: Option<Child>,
}

impl Server {
    /// Not yet started.
    pub fn new(flags: &str) -> Self {
        let args = [STAND_IN, "logs", "--fetcher", STAND_IN];
        let args = args.into_iter().chain(flags.split_whitespace());
        Self {
            dir: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            args: args.map(String::from).collect(),
            env: Vec::new(),
            process: None,
        }
    }

    /// Started, with these machines in class `c`.
    pub fn with(machines: &[&str]) -> Self {
        Self::new("").started(machines)
    }

    pub fn started(mut self, machines: &[&str]) -> Self {
        self.start();
        for machine in machines {
            self.ok(&format!("machine add {machine} c"));
        }
        self
    }

    pub fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        for setting in ["EXPJOBSERVER_ADDRESS", "SLACK_API", "SLACK_USER"] {
            command.env_remove(setting);
        }
        command.current_dir(&self.dir).stdin(Stdio::null());
        command
            .env("XDG_STATE_HOME", self.dir.path())
            .envs(self.env.clone());
        command
    }

    fn server(&self) -> Command {
        let mut server = self.command(env!("CARGO_BIN_EXE_expjobserver"));
        server.args(&self.args);
        server
    }

    pub fn spawn(&self) -> Child {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("server.log"));
        self.server().stderr(log.unwrap()).spawn().unwrap()
    }

    pub fn start(&mut self) {
        self.process = Some(self.spawn());
        eventually("the server answers", || {
            let status = self.process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(status, None, "{}", self.read("server.log"));
            self.j("ping").status.success()
        });
    }

    /// Why a server does not start.
    pub fn refusal(&self) -> String {
        complaint(self.server().output().unwrap())
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    pub fn client(&self, line: &str) -> Command {
        let mut j = self.command(env!("CARGO_BIN_EXE_j"));
        j.args(shlex::split(line).unwrap());
        j
    }

    pub fn j(&self, line: &str) -> Output {
        self.client(line).output().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let output = self.j(line);
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, words: &str) {
        let complaint = complaint(self.j(line));
        assert!(complaint.contains(words), "{complaint}");
    }

    /// Waits until every job has ended, however.
    pub fn drain(&self) {
        let stderr = self.j("job wait --timeout 5").stderr;
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(
            stderr.is_empty() || stderr.contains("not every job"),
            "{stderr}"
        );
    }

    pub fn stat(&self, flags: &str) -> Vec<Row> {
        serde_json::from_str(&self.ok(&format!("job stat --json {flags}"))).unwrap()
    }

    /// For every job.
    pub fn column(&self, flag: &str) -> Vec<String> {
        let rows = self.stat(&format!("--after 0 --{flag}")).into_iter();
        rows.flat_map(Row::into_values).collect()
    }

    pub fn log(&self, id: u32) -> String {
        self.read(self.ok(&format!("job log {id}")).trim_end())
    }

    pub fn classes(&self) -> Vec<String> {
        let table = self.ok("machine ls");
        let class = |line: &str| line.split_whitespace().nth(1).unwrap().into();
        table.lines().skip(1).map(class).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) {
        // Written by another process: a file that we had open could be busy in a sibling's child.
        let write = [
            "-c",
            "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\"",
            name,
            body,
        ];
        assert!(self.command("sh").args(write).status().unwrap().success());
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The stand-in's calls that begin so.
    pub fn calls(&self, start: &str) -> Vec<String> {
        let calls = self.read("calls");
        let matching = calls.lines().filter(|line| line.starts_with(start));
        matching.map(String::from).collect()
    }

    /// Waits for the stand-in to reach a gate, and returns its process.
    pub fn at_gate(&self, gate: &str) -> i32 {
        let pid = || self.read(&format!("{gate}.pid")).trim().parse();
        eventually(gate, || pid().is_ok());
        pid().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("{}{}", self.read("server.log"), self.read("logs/slurm.log"));
        }
    }
}

#[track_caller]
fn complaint(output: Output) -> String {
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting: {what}");
        thread::sleep(Duration::from_millis(10).max(start.elapsed() / 10));
    }
}

pub fn exists(pid: i32) -> bool {
    fs::exists(format!("/proc/{pid}")).unwrap()
}

pub fn kill(pid: i32) {
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
}

/// The number after `key` in one of a process's files.
pub fn proc_figure(pid: impl std::fmt::Display, file: &str, key: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let figure = text.split_once(key).unwrap().1.split_whitespace().next();
    figure.unwrap().parse().unwrap()
}
