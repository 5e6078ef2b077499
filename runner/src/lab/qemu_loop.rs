//! The process that keeps a lab powered: it starts QEMU anew each time the lab reboots.
//!
//! QEMU's own reset keeps the code that it has translated, and checks every later write to a page
//! that held any. A new kernel can then take many minutes to unpack itself.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGTERM};

use crate::workstation::tool::command;

const PID_FILE: &str = "keeper.pid";
const LOG: &str = "qemu.log";
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct QemuLoop {
    dir: PathBuf,
    #[arg(last = true)]
    qemu_args: Vec<String>,
}

/// Starts the loop for the lab in `dir`, and waits for QEMU.
pub fn start(dir: &Path, qemu_args: &[&str]) -> Result<()> {
    let mut process = command(std::env::current_exe()?)
        .args(["lab", "keep"])
        .arg(dir)
        .arg("--")
        .args(qemu_args)
        // The lab outlives a job that happens to start it.
        .env_remove(formats::receipt::VARIABLE)
        .stdout(Stdio::piped())
        .stderr(fs::File::create(dir.join(LOG))?)
        .spawn()?;

    let mut stdout = process.stdout.take().expect("stdout is piped");
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let _ = sender.send(stdout.read_exact(&mut [0]));
        process.wait()
    });
    let started = receiver.recv_timeout(START_LIMIT);
    ensure!(
        started.context("QEMU does not answer")?.is_ok(),
        "{}",
        fs::read_to_string(dir.join(LOG))?.trim()
    );
    Ok(())
}

/// The loop's process, if the lab is running. A pid file that outlived a crash may name a stranger.
pub fn find(dir: &Path) -> Option<Pid> {
    let pid = fs::read_to_string(dir.join(PID_FILE)).ok()?.parse().ok()?;
    let command_line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let mut args = command_line.split(|&byte| byte == 0);
    args.find(|&arg| arg == dir.as_os_str().as_encoded_bytes())?;
    Pid::from_raw(pid)
}

impl QemuLoop {
    pub fn run(self) -> Result<()> {
        rustix::process::setsid()?;
        // The signal goes to QEMU too. Outliving it tells others when the disk is free.
        let stopping = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&stopping))?;
        }
        fs::write(self.dir.join(PID_FILE), process::id().to_string())?;
        while self.boot()? && !stopping.load(Ordering::Relaxed) {}
        Ok(())
    }

    /// Runs QEMU to its end, and says whether that was a reboot.
    fn boot(&self) -> Result<bool> {
        let mut qemu = command("qemu-system-x86_64")
            .args(&self.qemu_args)
            .args(["-no-reboot", "-qmp", "stdio"])
            .current_dir(&self.dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run qemu-system-x86_64; is it installed?")?;
        let mut requests = qemu.stdin.take().expect("stdin is piped");
        // If QEMU has gone already, its status says so.
        let _ = writeln!(requests, r#"{{"execute": "qmp_capabilities"}}"#);

        let mut rebooted = false;
        for line in BufReader::new(qemu.stdout.take().expect("stdout is piped")).lines() {
            let message: Value = serde_json::from_str(&line?).unwrap_or_default();
            if message.get("return").is_some() {
                // Only the first boot has anyone listening.
                let _ = writeln!(io::stdout());
            }
            rebooted |=
                message["event"] == "SHUTDOWN" && message["data"]["reason"] == "guest-reset";
        }
        let status = qemu.wait()?;
        ensure!(status.success(), "QEMU ended with {status}");
        Ok(rebooted)
    }
}
