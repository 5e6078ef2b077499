//! Giving a program the user's input, through a pipe or a pseudo-terminal.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use anyhow::Result;
use formats::message;
use formats::program::Typed;
use rustix::process::{Signal, ioctl_tiocsctty, kill_process_group, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::process::Process;

/// Starts `command` with the input that `frames` bring. If they stop early, this process's group is
/// killed, so that part of the input never passes for the whole. With `needs_sender`, that also
/// happens if they stop later, while the program runs.
pub fn start_piped(mut command: Command, frames: File, needs_sender: bool) -> Result<Process> {
    let (reader, writer) = io::pipe()?;
    command.stdin(reader);
    let process = Process::piped(command)?;
    let has_ended = process.watch()?;
    thread::spawn(move || {
        let mut writer = Some(writer);
        while let Ok((typed, bytes)) = message::receive::<Typed>(&frames) {
            if typed == Typed::End && !needs_sender {
                return Ok(());
            }
            // A program need not read all of its input.
            writer.take_if(|pipe| typed == Typed::End || pipe.write_all(&bytes).is_err());
        }
        // The runner leaves once it has the status, and the program's daemons must outlive that.
        if has_ended() {
            return Ok(());
        }
        eprintln!("the runner that sent its input has gone");
        kill_process_group(rustix::process::getpgrp(), Signal::KILL)
    });
    Ok(process)
}

/// Starts `command` on a terminal whose size is the first of `frames`. Returns the master side too.
pub fn start_on_terminal(mut command: Command, frames: &File) -> Result<(Process, File)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(openpt(flags)?);
    unlockpt(&master)?;
    let slave = ioctl_tiocgptpeer(&master, flags)?;
    pass_on(frames, &master)?;

    (command.stdin(slave.try_clone()?).stdout(slave.try_clone()?)).stderr(slave);
    let take_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
    // SAFETY: between fork and exec, the closure makes only plain system calls.
    unsafe { command.pre_exec(take_terminal) };
    Ok((Process::start(command)?, master))
}

/// Passes one frame on to a terminal.
pub fn pass_on(frames: &File, mut terminal: &File) -> Result<()> {
    match message::receive(frames)? {
        (Typed::Keys | Typed::End, keys) => Ok(terminal.write_all(&keys)?),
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
