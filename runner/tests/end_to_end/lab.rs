//! Driving the runner as a user does, and reading what it leaves.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::{env, fs};

use formats::summary::Summary;
use tempfile::TempDir;

/// A lab that shares only the build cache with the user's own.
pub struct Lab {
    pub dir: TempDir,
    /// The runner that drives it.
    pub program: PathBuf,
}

impl Lab {
    pub fn new() -> Self {
        Self {
            dir: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            program: env!("CARGO_BIN_EXE_runner").into(),
        }
    }

    /// One that is set up, for a test of its own.
    pub fn patched() -> Self {
        Self::patched_as("--memory 1G")
    }

    /// Copying the first such lab saves minutes for each of the others.
    pub fn patched_as(shape: &str) -> Self {
        let first = Path::new(env!("CARGO_TARGET_TMPDIR")).join("patched-lab");
        let lock = fs::File::create(first.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        let lab = Self::new();
        if first.exists() {
            copy(&first, lab.dir.path());
        } else {
            lab.succeed("lab up --memory 1G");
            lab.succeed("setup00000 lab sim");
            lab.copy_to(&first);
        }
        drop(lock);
        lab.succeed(&format!("lab up {shape}"));
        lab.succeed("setup00000 lab sim");
        lab
    }

    /// Leaves both down.
    pub fn copy_to(&self, dir: &Path) {
        self.succeed("lab down");
        copy(self.dir.path(), dir);
    }

    pub fn runner(&self) -> Command {
        let dir = self.dir.path();
        let mut runner = Command::new(&self.program);
        runner
            .current_dir(&self.dir)
            .env("XDG_STATE_HOME", dir)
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

    pub fn shell(&self, line: &str) -> String {
        self.shell_with_input(line, Stdio::null())
    }

    fn shell_with_input(&self, line: &str, input: Stdio) -> String {
        let output = self
            .runner()
            .args(["lab", "ssh", "--", line])
            .stdin(input)
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Copies a static program into the lab, where it must succeed, and returns its output.
    pub fn run_as_root(&self, program: &Path) -> String {
        let line = "cat > program && chmod +x program && sudo timeout 1800 ./program 2>&1";
        self.shell_with_input(line, fs::File::open(program).unwrap().into())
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
    Vec::from_iter(line.split(' ').chain(more.iter().copied()))
}

fn copy(from: &Path, to: &Path) {
    let status = Command::new("cp").arg("-aT").args([from, to]).status();
    assert!(status.unwrap().success());
}

impl Drop for Lab {
    fn drop(&mut self) {
        let has_failed = std::thread::panicking();
        if has_failed {
            let dir = self.dir.path();
            let console = fs::read(dir.join("0sim/labs/default/console.log"));
            eprintln!("{}", String::from_utf8_lossy(&console.unwrap_or_default()));
            eprintln!("The lab is kept, with XDG_STATE_HOME={}", dir.display());
        }
        self.dir.disable_cleanup(has_failed);
        let end = if has_failed { "down" } else { "destroy" };
        let _ = self.runner().args(["lab", end]).status();
    }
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
        let stderr = Vec::from_iter(self.stderr).join("\n");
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
