//! The user's own command, timed.

mod collect;
mod prepare;
mod process;
mod reserve;
mod terminal;

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::program::{EXIT_STATUS, PID_FILE, Program, STREAMS};

pub use collect::collect;
pub use prepare::{INPUTS, prepare};
pub use process::command;

use crate::sink::Sink;
use process::{Ended, Process};

pub fn run(program: &Program, tsc_khz: u64, sink: &mut Sink) -> Result<()> {
    show(
        program,
        command(&program.words, &program.env),
        tsc_khz,
        sink,
    )
    .map(drop)
}

/// Runs `command`, which is the program's, with all that the user asked for. It must succeed.
pub fn show(program: &Program, command: Command, tsc_khz: u64, sink: &mut Sink) -> Result<Ended> {
    let name = &program.words[0];
    let _reserve = reserve::memory()?;
    let ended = match program.terminal {
        true => terminal::run(command),
        false => {
            STREAMS.iter().try_for_each(|file| sink.bytes(file, &[]))?;
            Process::piped(command).and_then(|process| {
                fs::write(PID_FILE, process.id().to_string())?;
                process.relay(STREAMS, sink)
            })
        }
    };
    let ended = started(ended, sink)?;
    record(&ended, tsc_khz, sink)?;
    ensure!(ended.status == 0, "{name} {ended}");
    Ok(ended)
}

/// Runs it with its output going to the log. It must succeed.
pub fn log(program: &Program, command: Command, sink: &mut Sink) -> Result<Ended> {
    let ended = Process::piped(command).and_then(|process| process.relay([prepare::LOG; 2], sink));
    let ended = started(ended, sink)?;
    sink.fact(EXIT_STATUS, ended.status)?;
    let name = &program.words[0];
    ensure!(
        ended.status == 0,
        "{name} {ended}; what it said is in the .log file"
    );
    Ok(ended)
}

fn started(ended: Result<Ended>, sink: &mut Sink) -> Result<Ended> {
    if let Err(error) = &ended
        && let Some(process::NotStarted { status, .. }) = error.downcast_ref()
    {
        sink.fact(EXIT_STATUS, *status)?;
    }
    ended
}

fn record(ended: &Ended, tsc_khz: u64, sink: &mut Sink) -> Result<()> {
    let seconds = |time: libc::timeval| {
        let micros = time.tv_sec * 1_000_000 + time.tv_usec;
        Duration::from_micros(micros.cast_unsigned()).as_secs_f64()
    };
    let usage = &ended.usage;
    sink.fact(EXIT_STATUS, ended.status)?;
    sink.fact("seconds", ended.cycles as f64 / (tsc_khz as f64 * 1e3))?;
    sink.fact("user_seconds", seconds(usage.ru_utime))?;
    sink.fact("system_seconds", seconds(usage.ru_stime))?;
    sink.fact("max_resident_bytes", usage.ru_maxrss * 1024)?;
    sink.fact("minor_faults", usage.ru_minflt)?;
    sink.fact("major_faults", usage.ru_majflt)
}
