//! Starting a program, passing on its output, and learning how it ended.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::{fmt, mem};

use anyhow::Result;
use formats::program::{Environment, WORK_DIR};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, getpid, set_child_subreaper};

use super::reserve::OomShield;
use crate::serve::PATH;
use crate::sink::Sink;
use crate::tsc;

const CHUNK_BYTES: usize = 64 << 10;

pub fn command(words: &[String], env: &Environment) -> Command {
    let mut command = Command::new(&words[0]);
    surround(command.args(&words[1..]), env);
    command
}

/// Gives a command the folder, input and variables that the user's programs have.
pub fn surround(command: &mut Command, env: &Environment) {
    (command.current_dir(WORK_DIR))
        .stdin(Stdio::null())
        .env_clear()
        .envs([("PATH", PATH), ("HOME", WORK_DIR), ("LANG", "C.UTF-8")])
        .envs(env);
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run {program:?} in the guest: {cause}{}", if *status == 127 { REMEDY } else { "" })]
pub struct NotStarted {
    program: String,
    cause: io::Error,
    /// As a shell would give it.
    pub status: u8,
}

const REMEDY: &str = "; bring it, or what it is linked to, with --copy or --package";

pub fn spawn(command: &mut Command) -> Result<Child, NotStarted> {
    command.spawn().map_err(|cause| NotStarted {
        program: command.get_program().display().to_string(),
        status: 126 + u8::from(cause.kind() == ErrorKind::NotFound),
        cause,
    })
}

pub struct Ended {
    pub status: i32,
    signal: Option<i32>,
    pub cycles: u64,
    pub usage: libc::rusage,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.signal {
            Some(signal) => write!(f, "was killed by signal {signal}"),
            None => write!(f, "ended with status {}", self.status),
        }
    }
}

/// While one exists, it reaps every child of this process.
pub struct Process {
    child: Child,
    start: u64,
    reaper: JoinHandle<io::Result<Ended>>,
    /// The time before [`Process::release`], which is not the program's.
    held_cycles: u64,
    /// Hangs up when the program has ended. Its output need not, if it leaves a daemon behind.
    alive: PipeReader,
    _shield: Option<OomShield>,
}

impl Process {
    pub fn start(mut command: Command) -> Result<Self> {
        // Scripts wait for their daemons to vanish, which zombies never do.
        set_child_subreaper(Some(getpid()))?;
        let (alive, until_end) = io::pipe()?;
        let start = tsc::now();
        let child = spawn(&mut command)?;
        let id = child.id().cast_signed();
        let reaper = thread::spawn(move || {
            let _until_end = until_end;
            reap_until(id, start)
        });
        Ok(Self {
            child,
            start,
            reaper,
            held_cycles: 0,
            alive,
            _shield: OomShield::raise().ok(),
        })
    }

    pub fn piped(mut command: Command) -> Result<Self> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Self::start(command)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Returns a test of whether the program has ended, for another thread.
    pub fn watch(&self) -> io::Result<impl Fn() -> bool + use<>> {
        let alive = self.alive.try_clone()?;
        Ok(move || {
            let now = Timespec::default();
            poll(&mut [PollFd::new(&alive, PollFlags::IN)], Some(&now)) == Ok(1)
        })
    }

    /// Takes the piped output and error.
    pub fn outputs(&mut self) -> [File; 2] {
        let pipes: [OwnedFd; 2] = [
            self.child.stdout.take().expect("stdout is piped").into(),
            self.child.stderr.take().expect("stderr is piped").into(),
        ];
        pipes.map(File::from)
    }

    /// Gives a line to a process that has been waiting for one, and times it from now.
    pub fn release(mut self) -> Self {
        self.held_cycles = tsc::since(self.start);
        // If the process has gone, its status tells why.
        let _ = writeln!(self.child.stdin.take().expect("stdin is piped"));
        self
    }

    /// Sends the piped output and error to two result files as they come.
    pub fn relay(mut self, extensions: [&str; 2], sink: &mut Sink) -> Result<Ended> {
        let outputs = self.outputs();
        self.drain(outputs, |index, bytes| {
            sink.bytes(extensions[index], bytes)?;
            sink.flush()
        })
    }

    /// Hands over what the program writes to `sources` until it ends.
    pub fn drain<const N: usize>(
        self,
        sources: [File; N],
        mut take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<Ended> {
        let mut open: Vec<_> = sources.iter().enumerate().collect();
        let mut buffer = vec![0; CHUNK_BYTES];
        // Enough to empty the largest pipe, and no more, since a daemon may never stop writing.
        let mut rounds_after_end = (1 << 20) / CHUNK_BYTES * 16;
        while rounds_after_end > 0 {
            let mut fds = vec![PollFd::new(&self.alive, PollFlags::IN)];
            fds.extend((open.iter()).map(|(_, source)| PollFd::new(*source, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
            let ready: Vec<_> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
            if !ready[1..].contains(&true) {
                break;
            }
            rounds_after_end -= usize::from(ready[0]);

            for place in (0..open.len()).rev().filter(|place| ready[place + 1]) {
                let (index, mut source) = open[place];
                // A terminal's end of file is an error.
                match source.read(&mut buffer).unwrap_or(0) {
                    0 => drop(open.remove(place)),
                    length => take(index, &buffer[..length])?,
                }
            }
        }
        let mut ended = self.reaper.join().expect("a panic ends the workload")?;
        ended.cycles = ended.cycles.saturating_sub(self.held_cycles);
        Ok(ended)
    }
}

fn reap_until(id: libc::pid_t, start: u64) -> io::Result<Ended> {
    let mut raw = 0;
    // SAFETY: it is a structure of integers.
    let mut usage = unsafe { mem::zeroed() };
    loop {
        // SAFETY: both pointers come from live variables of the right types.
        match unsafe { libc::wait4(-1, &raw mut raw, 0, &raw mut usage) } {
            -1 => return Err(io::Error::last_os_error()),
            reaped if reaped == id => break,
            _ => {}
        }
    }
    let status = ExitStatus::from_raw(raw);
    Ok(Ended {
        cycles: tsc::since(start),
        status: status.code().unwrap_or(128 + status.signal().unwrap_or(0)),
        signal: status.signal(),
        usage,
    })
}
