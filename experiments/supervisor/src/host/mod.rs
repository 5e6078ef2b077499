//! The machine that the supervisor runs on.

pub mod build;
pub mod confined;
pub mod kernel;
pub mod knobs;
pub mod ksm;
pub mod lock;
pub mod nodes;
pub mod probe;
pub mod processors;
pub mod procfs;
pub mod session;
pub mod thin;

use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Runs a program that must succeed, and returns its stdout.
pub fn run(program: &str, args: &[&str]) -> Result<String> {
    let output = Command::new(program).args(args).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        args.join(" "),
        said.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// Sets how readily the OOM killer picks a process, from -1000 (never) to 1000 (first).
pub fn set_oom_score(pid: u32, score: i16) -> Result<()> {
    let path = format!("/proc/{pid}/oom_score_adj");
    std::fs::write(&path, score.to_string()).context(path)
}
