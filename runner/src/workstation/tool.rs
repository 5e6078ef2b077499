//! Running local programs, with a deadline and with their output kept for the error message.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::ui::Step;
use crate::wait::Deadline;

/// Far longer than a kernel build on a slow machine.
const LIMIT: Duration = Duration::from_secs(3 * 3600);
const SHOW_INTERVAL: Duration = Duration::from_millis(500);
const TAIL_BYTES: u64 = 3000;

/// A local command that finds `mke2fs` and the like even when the user is not root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    let mut command = Command::new(program);
    command.env("PATH", path).stdin(Stdio::null());
    command
}

/// Shell that stops at its first failure. It sees further arguments as `"$1"` and onwards.
pub fn script(text: &str) -> Command {
    let mut sh = command("sh");
    sh.args(["-euc", text, "sh"]);
    sh
}

pub trait Tool {
    /// Runs to success and returns stdout.
    fn run(&mut self) -> Result<String>;

    /// Runs to success, showing the latest line of output in `step` and keeping all of it in `log`.
    fn run_logged(&mut self, log: &Path, step: &Step) -> Result<()> {
        self.run_watched(log, &|line| step.status(line))
    }

    /// The same, but gives that line to `show` from time to time.
    fn run_watched(&mut self, log: &Path, show: &dyn Fn(&str)) -> Result<()>;
}

impl Tool for Command {
    fn run(&mut self) -> Result<String> {
        let mut stdout = tempfile::tempfile()?;
        self.stdout(stdout.try_clone()?);
        supervise(self, &tempfile::tempfile()?, &|_| ())?;
        let mut bytes = Vec::new();
        stdout.rewind()?;
        stdout.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn run_watched(&mut self, log: &Path, show: &dyn Fn(&str)) -> Result<()> {
        File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        let file = File::options().read(true).append(true).open(log)?;
        self.stdout(file.try_clone()?);
        supervise(self, &file, show).with_context(|| format!("see {}", log.display()))
    }
}

fn supervise(command: &mut Command, stderr: &File, show: &dyn Fn(&str)) -> Result<()> {
    let program = command.get_program().display().to_string();
    let mut child = (command.stderr(stderr.try_clone()?).spawn())
        .with_context(|| format!("cannot run {program}; is it installed?"))?;
    let (pid, deadline) = (Pid::from_child(&child), Deadline::after(LIMIT));
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait()));
    let status = loop {
        if let Ok(status) = ended.recv_timeout(SHOW_INTERVAL) {
            break status?;
        }
        if deadline.has_passed() {
            kill_process(pid, Signal::TERM)?;
            bail!("gave up waiting for {program} after {LIMIT:?}");
        }
        show(
            tail(stderr)
                .unwrap_or_default()
                .lines()
                .last()
                .unwrap_or_default()
                .trim(),
        );
    };
    ensure!(
        status.success(),
        "{program} failed ({status}):\n{}",
        tail(stderr)?.trim_end()
    );
    Ok(())
}

/// The end of a log.
pub fn tail(file: &File) -> Result<String> {
    let length = file.metadata()?.len();
    let mut bytes = vec![0; length.min(TAIL_BYTES).try_into()?];
    file.read_exact_at(&mut bytes, length.saturating_sub(TAIL_BYTES))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
