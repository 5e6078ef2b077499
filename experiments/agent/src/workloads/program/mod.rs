//! The user's own command, timed.

mod prepare;
mod process;
mod terminal;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::program::{COLLECTED, EXIT_STATUS, PID_FILE, Program, STREAMS, WORK_DIR};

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
    prepare::send_service_logs(sink)?;
    let collected = collect(&program.collect, sink);
    ensure!(ended.status == 0, "{name} {ended}");
    collected.map(|()| ended)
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

/// Sends those of `paths` that exist, and fails if one does not.
fn collect(paths: &[String], sink: &mut Sink) -> Result<()> {
    let exists = |path: &&String| Path::new(WORK_DIR).join(path).symlink_metadata().is_ok();
    let (present, absent): (Vec<_>, Vec<_>) = paths.iter().partition(exists);
    if !present.is_empty() {
        let tar = ["tar", "--create", "--sparse", "--no-unquote", "--"].map(String::from);
        let mut tar = process::command(&tar, &Default::default());
        tar.args(present);
        let ended = Process::piped(tar)?.relay([COLLECTED, prepare::LOG], sink)?;
        // 1 means that a file changed while it was read, as a service's log may.
        ensure!(ended.status <= 1, "tar {ended}; see the .log file");
    }
    (absent.is_empty().then_some(()))
        .with_context(|| format!("the guest has no {absent:?} to collect"))
}
