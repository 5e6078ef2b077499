//! Driving the runner as a user does, and reading what it leaves.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::{env, fs};

use formats::summary::Summary;
use tempfile::TempDir;

use crate::labs::{Lease, Place};

/// A lab that shares only the build cache with the user's own. `labs` has the ways to get one.
pub struct Lab {
    /// Where the runner is started.
    pub dir: TempDir,
    /// The runner that drives it.
    pub program: PathBuf,
    /// Without one, the lab's state is in `dir`.
    pub lease: Option<Lease>,
    pub place: Option<Place>,
}

impl Lab {
    /// Its `XDG_STATE_HOME`.
    pub fn state(&self) -> &Path {
        self.lease.as_ref().map_or(self.dir.path(), Lease::state)
    }

    pub fn runner(&self) -> Command {
        let dir = self.dir.path();
        let mut runner = Command::new(&self.program);
        runner
            .current_dir(&self.dir)
            .env("XDG_STATE_HOME", self.state())
            // A test may put an `ssh` and an `askpass` there.
            .env(
                "PATH",
                format!("{}:{}", dir.display(), env::var("PATH").unwrap()),
            )
            .envs(["SSH_ASKPASS", "SUDO_ASKPASS"].map(|name| (name, dir.join("askpass"))));
        runner
    }

    pub fn start(&self, line: &str) -> Running {
        self.start_words(&words(line, &[]))
    }

    pub fn start_words(&self, words: &[&str]) -> Running {
        eprintln!("$ runner {}", words.join(" "));
        let mut runner = self.runner();
        runner
            .args(words)
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        let mut child = runner.stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        Running {
            child,
            stderr: Box::new(lines.inspect(|line| eprintln!("{line}"))),
        }
    }

    /// Returns as a long workload begins.
    pub fn start_filling(&self, results: &str) -> Running {
        self.start_working(&format!("exp00000 lab sim 8 1 -m --results_dir {results}"))
    }

    /// Returns as the experiment's workload begins.
    pub fn start_working(&self, line: &str) -> Running {
        let mut running = self.start(line);
        running.await_line("Running the workload");
        running
    }

    pub fn succeed(&self, line: &str) -> Ended {
        self.start(line).end().expect(0, "")
    }

    /// The output of a script that must succeed in the guest of `line`, which is `run` or `exec`.
    pub fn script(&self, line: &str, script: &str) -> String {
        let running = self.start_words(&words(line, &["--", "bash", "-ec", script]));
        running.end().expect(0, "").stdout
    }

    pub fn shell(&self, line: &str) -> String {
        self.shell_with_input(line, "/dev/null".as_ref())
    }

    pub fn shell_with_input(&self, line: &str, input: &Path) -> String {
        let output = self
            .runner()
            .args(["lab", "ssh", "--", line])
            .stdin(fs::File::open(input).unwrap())
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Copies a static program into the lab, where it must succeed, and returns its output.
    pub fn run_as_root(&self, program: &Path) -> String {
        let line = "cat > program && chmod +x program && sudo timeout 1800 ./program 2>&1";
        self.shell_with_input(line, program)
    }

    /// The only run in a results folder.
    pub fn results(&self, dir: &str) -> Run {
        let mut files = fs::read_dir(self.dir.path().join(dir))
            .unwrap()
            .map(|file| file.unwrap().path());
        let json = files
            .find(|file| file.extension().unwrap() == "json")
            .unwrap();
        Run {
            summary: serde_json::from_slice(&fs::read(&json).unwrap()).unwrap(),
            json,
        }
    }
}

pub fn words<'a>(line: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    line.split(' ')
        .chain(more.iter().copied())
        .collect::<Vec<_>>()
}

pub struct Running {
    pub child: Child,
    stderr: Box<dyn Iterator<Item = String>>,
}

impl Running {
    #[track_caller]
    pub fn await_line(&mut self, start: &str) {
        assert!(self.stderr.any(|line| line.starts_with(start)));
    }

    pub fn end(mut self) -> Ended {
        let stderr = self.stderr.collect::<Vec<_>>().join("\n");
        let mut stdout = String::new();
        self.child
            .stdout
            .take()
            .unwrap()
            .read_to_string(&mut stdout)
            .unwrap();
        let status = self.child.wait().unwrap();
        assert_eq!(status.signal(), None);
        Ended {
            status: status.code().unwrap(),
            stdout,
            stderr,
        }
    }
}

pub struct Ended {
    status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn expect(self, status: i32, words: &str) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        assert!(self.stderr.contains(words), "{}", self.stderr);
        self
    }
}

pub struct Run {
    pub json: PathBuf,
    pub summary: Summary,
}

impl Run {
    pub fn read(&self, extension: &str) -> String {
        fs::read_to_string(self.json.with_extension(extension)).unwrap()
    }

    pub fn lines<T: FromStr<Err: std::fmt::Debug>>(&self, extension: &str) -> Vec<T> {
        self.read(extension)
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }
}
