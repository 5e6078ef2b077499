//! A further command in a guest that is running. Each has an agent process of its own.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::thread;

use anyhow::Result;
use formats::message;
use formats::program::{Input, Program, Shown};
use rustix::process::{Signal, kill_process};

use super::input;
use super::process::{self, Ended, NotStarted};
use crate::orphans;

pub const VERB: &str = "exec";

/// In init, hands a new channel to a process that will [`serve`] it.
pub fn start(channel: UnixStream) -> io::Result<()> {
    let mut agent = orphans::command("/proc/self/exe");
    agent.arg(VERB).process_group(0).stderr(Stdio::null());
    let mut agent = agent.stdin(OwnedFd::from(channel)).spawn()?;
    thread::Builder::new().spawn(move || agent.wait()).map(drop)
}

pub fn serve() -> Result<()> {
    let channel = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (program, _) = message::receive(&channel)?;
    let status = match run(&program, &channel) {
        Ok(ended) => ended.status.try_into()?,
        Err(error) => {
            message::send(&channel, &Shown::Err, format!("{error:#}\n").as_bytes())?;
            error
                .downcast_ref()
                .map_or(1, |error: &NotStarted| error.status)
        }
    };
    Ok(message::send(&channel, &Shown::Exit(status), &[])?)
}

fn run(program: &Program, channel: &File) -> Result<Ended> {
    let command = process::command(&program.words, &program.env);
    let show = |index: usize, bytes: &[u8]| {
        Ok(message::send(
            channel,
            &[Shown::Out, Shown::Err][index],
            bytes,
        )?)
    };
    let frames = channel.try_clone()?;
    if program.input != Input::Terminal {
        let mut process = input::start_piped(command, frames, true)?;
        let outputs = process.outputs();
        return process.drain(outputs, show);
    }
    let (process, master) = input::start_on_terminal(command, channel)?;
    let (terminal, id) = (master.try_clone()?, process.pid());
    thread::spawn(move || {
        while input::pass_on(&frames, &terminal).is_ok() {}
        kill_process(id, Signal::HUP)
    });
    process.drain([master], show)
}
