//! Shell that runs on the host itself. Its processes and its mounts all end with the supervisor.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::journal;

/// It would inherit the supervisor's immunity from the OOM killer.
const PROLOGUE: &str = "echo 1000 > /proc/self/oom_score_adj";

pub struct Confined {
    child: Child,
    log: PathBuf,
}

impl Confined {
    /// `script` sees `args` as `"$1"` and onwards.
    pub fn start(script: &str, args: &[&str], stdin: Stdio, log: &Path) -> Result<Confined> {
        let output = File::create(log)?;
        let mut unshare = super::session::scoped("unshare");
        unshare
            .args(["--mount", "--pid", "--kill-child", "sh", "-euc"])
            .args([&format!("{PROLOGUE}; {script}"), "sh"])
            .args(args)
            .stdin(stdin)
            .stdout(output.try_clone()?)
            .stderr(output);
        let prepare = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: between fork and exec, the closure makes only a plain system call.
        let child = unsafe { unshare.pre_exec(prepare) }.spawn();
        Ok(Confined {
            child: child.context("cannot run unshare")?,
            log: log.into(),
        })
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub fn log(&self) -> String {
        journal::read_log(&self.log)
    }

    pub fn last_words(&self) -> String {
        let log = self.log();
        log.lines().last().unwrap_or("it said nothing").into()
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
