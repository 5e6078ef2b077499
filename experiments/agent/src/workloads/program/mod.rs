//! The user's own command, timed.

mod collect;
pub mod exec;
mod input;
mod port;
mod prepare;
mod process;
mod reserve;

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::program::{EXIT_STATUS, Input, PID_FILE, Program, STREAMS};

pub use collect::collect;
pub use prepare::{INPUTS, prepare};
pub use process::{Process, surround};

use crate::sink::Sink;
use crate::tsc;
use process::Ended;

pub fn run(program: &Program, sink: &mut Sink) -> Result<()> {
    let command = process::command(&program.words, &program.env);
    let ended = match program.input {
        Input::None => show(program, || Process::piped(command), sink),
        Input::Pipe => show(program, || port::start_piped(command), sink),
        Input::Terminal => report(program, |_| port::run_on_terminal(command), sink),
    };
    ended.map(drop)
}

/// Starts the program, with its output going to the user. The program must succeed.
pub fn show(
    program: &Program,
    start: impl FnOnce() -> Result<Process>,
    sink: &mut Sink,
) -> Result<Ended> {
    STREAMS.iter().try_for_each(|file| sink.bytes(file, &[]))?;
    report(program, |sink| follow(start()?, STREAMS, sink), sink)
}

fn report(
    program: &Program,
    run: impl FnOnce(&mut Sink) -> Result<Ended>,
    sink: &mut Sink,
) -> Result<Ended> {
    let _reserve = reserve::memory()?;
    let ended = started(run(sink), sink)?;
    record(&ended, sink)?;
    ensure!(ended.status == 0, "{} {ended}", program.words[0]);
    Ok(ended)
}

fn follow(process: Process, extensions: [&str; 2], sink: &mut Sink) -> Result<Ended> {
    fs::write(PID_FILE, process.id().to_string())?;
    process.relay(extensions, sink)
}

/// Sends the output of the program's `process` to the log. The program must succeed.
pub fn log(program: &Program, process: Result<Process>, sink: &mut Sink) -> Result<Ended> {
    let ended = process.and_then(|process| follow(process, [prepare::LOG; 2], sink));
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

fn record(ended: &Ended, sink: &mut Sink) -> Result<()> {
    let seconds = |time: libc::timeval| {
        let micros = time.tv_sec * 1_000_000 + time.tv_usec;
        Duration::from_micros(micros.cast_unsigned()).as_secs_f64()
    };
    let usage = &ended.usage;
    sink.fact(EXIT_STATUS, ended.status)?;
    sink.fact("seconds", ended.cycles as f64 / (tsc::khz() as f64 * 1e3))?;
    sink.fact("user_seconds", seconds(usage.ru_utime))?;
    sink.fact("system_seconds", seconds(usage.ru_stime))?;
    sink.fact("max_resident_bytes", usage.ru_maxrss * 1024)?;
    sink.fact("minor_faults", usage.ru_minflt)?;
    sink.fact("major_faults", usage.ru_majflt)
}
