//! Finding and ending the processes of a step.
//!
//! They are those that carry the step's receipt in their environment, wherever they have moved,
//! and those in the step runner's session. A lab that a job starts has left both.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::thread;
use std::time::{Duration, Instant};

use formats::receipt;
use rustix::process::{Pid, Signal, getpid, getsid, kill_process};

use super::Folder;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A process in an uninterruptible sleep outlasts this, but runs no more of its code.
const KILL_LIMIT: Duration = Duration::from_secs(30);

pub struct Tree {
    mark: Vec<u8>,
    session: Option<Pid>,
}

impl Tree {
    /// The step's processes that anyone can find, by their environment.
    pub fn of(folder: &Folder) -> Self {
        let (name, path) = (receipt::VARIABLE.as_bytes(), folder.receipt_path());
        Self {
            mark: [name, b"=", path.as_os_str().as_bytes()].concat(),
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
        repeat(grace, || !self.members().is_empty());
        self.kill();
    }

    pub fn kill(&self) {
        repeat(KILL_LIMIT, || self.signal(Signal::KILL));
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
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids =
            entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        pids.filter(|&pid| pid != getpid() && self.holds(pid).unwrap_or(false))
            .collect()
    }

    fn holds(&self, pid: Pid) -> Option<bool> {
        let read = |file| fs::read(format!("/proc/{pid}/{file}")).ok();
        let stat = read("stat")?;
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
        let (state, session) = (fields.next()?, Pid::from_raw(fields.nth(2)?.parse().ok()?)?);
        let is_marked = || {
            read("environ").is_some_and(|environment| {
                (environment.split(|&byte| byte == 0)).any(|entry| entry == self.mark)
            })
        };
        Some(state != "Z" && (Some(session) == self.session || is_marked()))
    }
}

fn repeat(limit: Duration, mut goes_on: impl FnMut() -> bool) {
    let start = Instant::now();
    while goes_on() && start.elapsed() < limit {
        thread::sleep(POLL_INTERVAL.max(start.elapsed() / 20));
    }
}
