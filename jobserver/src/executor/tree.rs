//! Finding and ending the processes of a step.
//!
//! They are those that carry the step's receipt in their environment, wherever they have moved,
//! and those in the step runner's session. A lab that a job starts has left both.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use formats::receipt;
use procfs::ProcResult;
use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, getpid, getsid, kill_process};

use super::Folder;
use crate::time;

/// A process in an uninterruptible sleep outlasts this, but runs no more of its code.
const KILL_LIMIT: Duration = Duration::from_secs(30);

pub struct Tree {
    receipt: PathBuf,
    session: Option<Pid>,
}

impl Tree {
    /// The step's processes that anyone can find, by their environment.
    pub fn of(folder: &Folder) -> Self {
        Self {
            receipt: folder.receipt_path(),
            session: None,
        }
    }

    /// The step's processes as the step runner sees them, which adds those in its session.
    pub fn below(folder: &Folder) -> Self {
        Self {
            session: getsid(None).ok().filter(|&leader| leader == getpid()),
            ..Self::of(folder)
        }
    }

    /// Sends SIGTERM once, and SIGKILL to whatever is left after `grace`.
    pub fn terminate(&self, grace: Duration) {
        self.signal(Signal::TERM);
        time::poll(grace, || self.members().is_empty());
        self.kill();
    }

    pub fn kill(&self) {
        time::poll(KILL_LIMIT, || !self.signal(Signal::KILL));
    }

    /// Signals the processes, and returns whether there were any.
    fn signal(&self, signal: Signal) -> bool {
        let members = self.members();
        for &pid in &members {
            // The process may have ended meanwhile.
            let _ = kill_process(pid, signal);
        }
        !members.is_empty()
    }

    fn members(&self) -> Vec<Pid> {
        let processes = all_processes().into_iter().flatten().flatten();
        let members = processes.filter(|process| self.holds(process).unwrap_or(false));
        let pids = members.filter_map(|process| Pid::from_raw(process.pid));
        pids.filter(|&pid| pid != getpid()).collect()
    }

    fn holds(&self, process: &Process) -> ProcResult<bool> {
        let stat = process.stat()?;
        let receipt = || {
            process
                .environ()
                .ok()?
                .remove(OsStr::new(receipt::VARIABLE))
        };
        let is_in_session = self
            .session
            .is_some_and(|it| it.as_raw_pid() == stat.session);
        Ok(stat.state != 'Z' && (is_in_session || receipt().is_some_and(|it| it == self.receipt)))
    }
}
