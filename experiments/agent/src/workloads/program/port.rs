//! The run's own command, when the user's terminal or input reaches it through a virtio port.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use formats::program::TERMINAL_PORT;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, kill_process};

use super::input;
use super::process::{Ended, Process};
use crate::devices;

/// A run may be started detached, and attached to later.
const FIRST_PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// As long as the runner tries to reconnect.
const RETURN_PATIENCE: Duration = Duration::from_secs(15 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn start_piped(command: Command) -> Result<Process> {
    input::start_piped(command, open(RETURN_PATIENCE)?, false)
}

pub fn run_on_terminal(command: Command) -> Result<Ended> {
    let port = open(FIRST_PATIENCE)?;
    let (process, master) = input::start_on_terminal(command, &port)?;
    let (keys, terminal, id) = (port.try_clone()?, master.try_clone()?, process.pid());
    thread::spawn(move || {
        // The link may drop and come back.
        while input::pass_on(&keys, &terminal).is_ok() || await_return(&keys).is_ok() {}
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

fn open(patience: Duration) -> Result<File> {
    let port = devices::open_port(TERMINAL_PORT)?;
    await_user(&port, patience).map(|()| port)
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
        ensure!(start.elapsed() < patience, "the runner did not connect");
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
