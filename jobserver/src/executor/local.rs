//! Running steps on the server's own host.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::SyncSender;
use std::time::Duration;
use std::{io, thread};

use super::tree::Tree;
use super::{Exit, Folder, Progress, Status, step_runner};
use crate::log;

/// Sees to it that the step comes to an end, whether it is new or an earlier server's, and then
/// rings `bell`. `step_runner` is the server's own program.
pub fn adopt(folder: Folder, step_runner: PathBuf, bell: SyncSender<()>) -> io::Result<()> {
    let watcher = thread::Builder::new().spawn(move || {
        while let Err(error) = see_through(&step_runner, &folder)
            && folder.0.exists()
        {
            log::line(format_args!("Cannot use {}: {error}", folder.0.display()));
            thread::sleep(Duration::from_secs(5));
        }
        let _ = bell.try_send(());
    });
    watcher.map(drop)
}

fn see_through(step_runner: &Path, folder: &Folder) -> io::Result<()> {
    let lock = folder.lock()?;
    let mut cause = String::from("its step runner was killed, or the server's host went down");
    if let Progress::Unclaimed = folder.progress()? {
        let mut command = Command::new(step_runner);
        command.arg0("0sim-job");
        command.arg(step_runner::FLAG).arg(&folder.0);
        // A server that is itself a Slurm job must not pass for a node.
        command.env_remove("SLURMD_NODENAME");
        command.stdout(Stdio::null()).stderr(Stdio::null());
        cause = match command.stdin(lock.try_clone()?).status() {
            Ok(status) => format!("its step runner ended with {status}"),
            Err(error) => format!("cannot run {}: {error}", step_runner.display()),
        };
    }
    if let Progress::Unclaimed | Progress::Running(_) = folder.progress()? {
        // With no SIGTERM, a runner leaves its run going, and the server can rejoin it.
        Tree::of(folder).kill();
        folder.record(&Exit::now(Status::Lost(cause)))?;
    }
    Ok(())
}
