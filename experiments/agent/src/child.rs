//! A workload in a process of its own, so that the agent outlives it to tell what happened.

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ChildStdin, ExitStatus, Stdio};
use std::thread;

use anyhow::{Context, Result};
use formats::message::{self, Reply, Request, Run};
use formats::program::PID_FILE;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::serve::{PATH, Replies};
use crate::{monitors, orphans, procfs, tsc};

pub const VERB: &str = "workload";
const STDERR: &str = "/run/workload.stderr";

pub struct Child {
    group: Pid,
    stdin: ChildStdin,
}

impl Child {
    /// Starts the workload and a thread that passes on its output, then its end.
    pub fn start(run: &Run, replies: Replies) -> Result<Child> {
        for (path, value) in &run.settings {
            procfs::set_and_check(path, value)?;
        }
        let monitors = monitors::start(&run.monitors, &replies)?;
        let start = tsc::now();
        let mut process = orphans::command("/proc/self/exe")
            .args([VERB, &serde_json::to_string(run)?])
            .env("PATH", PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(STDERR)?)
            .process_group(0)
            .spawn()
            .context("cannot start the workload")?;
        // A user's command puts its own id there as it starts.
        if !run.monitors.is_empty() && run.workload.program().is_none() {
            fs::write(PID_FILE, process.id().to_string())?;
        }
        let group = Pid::from_child(&process);
        let stdin = process.stdin.take().expect("stdin is piped");

        thread::spawn(move || {
            let error = match relay(&mut process, &replies) {
                Ok(status) => explain(status),
                Err(error) => Some(format!("{error:#}")),
            };
            let cycles = tsc::since(start);
            let monitors = monitors.finish().err();
            let error = error.or(monitors.map(|error| format!("{error:#}")));
            // The workload's servers go with it.
            let _ = kill_process_group(group, Signal::KILL);
            replies.send(&Reply::Finished { cycles, error }, &[])
        });
        Ok(Child { group, stdin })
    }

    // If either of these finds the workload gone, the relay reports why.

    pub fn resume(&self) {
        let _ = message::send(&self.stdin, &Request::Resume, &[]);
    }

    pub fn kill(&self) {
        let _ = kill_process_group(self.group, Signal::KILL);
    }
}

fn relay(process: &mut process::Child, replies: &Replies) -> Result<ExitStatus> {
    let mut stdout = BufReader::new(process.stdout.take().expect("stdout is piped"));
    loop {
        match message::receive(&mut stdout) {
            Ok((output, payload)) => replies.send(&Reply::Output(output), &payload)?,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(process.wait()?),
            Err(error) => return Err(error).context("cannot read the workload's output"),
        }
    }
}

fn explain(status: ExitStatus) -> Option<String> {
    if status.success() {
        return None;
    }
    let stderr = fs::read(STDERR).unwrap_or_default();
    let stderr = String::from_utf8_lossy(&stderr);
    Some(match (status.signal(), stderr.trim()) {
        (Some(signal), "") => format!("it was killed by signal {signal}"),
        (Some(signal), said) => format!("it was killed by signal {signal}: {said}"),
        (None, "") => format!("it ended with {status}"),
        (None, said) => said.into(),
    })
}
