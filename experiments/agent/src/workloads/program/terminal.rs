//! A command on a pseudo-terminal whose other end is the user's.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use formats::message;
use formats::program::{TERMINAL_PORT, Typed};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::process::{Ended, Process};
use crate::boot;

/// A run may be started detached, and attached to later.
const FIRST_PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// As long as the runner tries to reconnect.
const RETURN_PATIENCE: Duration = Duration::from_secs(15 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(mut command: Command) -> Result<Ended> {
    let port = boot::open_port(TERMINAL_PORT)?;
    await_user(&port, FIRST_PATIENCE)?;

    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(openpt(flags)?);
    unlockpt(&master)?;
    let slave = ioctl_tiocgptpeer(&master, flags)?;
    pass_on(&port, &master)?;

    (command.stdin(slave.try_clone()?).stdout(slave.try_clone()?)).stderr(slave);
    let take_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
    // SAFETY: between fork and exec, the closure makes only plain system calls.
    unsafe { command.pre_exec(take_terminal) };
    let process = Process::start(command)?;

    let (keys, terminal) = (port.try_clone()?, master.try_clone()?);
    let id = Pid::from_raw(process.id().cast_signed()).expect("a child is not process 0");
    thread::spawn(move || {
        // The link may drop and come back.
        while pass_on(&keys, &terminal).is_ok() || await_return(&keys).is_ok() {}
        kill_process(id, Signal::HUP)
    });
    process.drain([master], |_, bytes| {
        // With nobody connected, a write would wait for ever.
        if is_connected(&port)? {
            (&port).write_all(bytes)?;
        }
        Ok(())
    })
}

fn is_connected(port: &File) -> Result<bool> {
    let mut fds = [PollFd::new(port, PollFlags::OUT)];
    poll(&mut fds, Some(&Timespec::default()))?;
    Ok(!fds[0].revents().contains(PollFlags::HUP))
}

fn await_return(port: &File) -> Result<()> {
    thread::sleep(POLL_INTERVAL);
    await_user(port, RETURN_PATIENCE)
}

fn await_user(port: &File, patience: Duration) -> Result<()> {
    let start = Instant::now();
    while !is_connected(port)? {
        ensure!(start.elapsed() < patience, "nobody came to the terminal");
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn pass_on(port: &File, mut terminal: &File) -> Result<()> {
    match message::receive(port)? {
        (Typed::Keys, keys) => Ok(terminal.write_all(&keys)?),
        (Typed::Resize { rows, columns }, _) => {
            let size = Winsize {
                ws_row: rows,
                ws_col: columns,
                ws_xpixel: 0,
                ws_ypixel: 0,
            };
            Ok(tcsetwinsize(terminal, size)?)
        }
    }
}
