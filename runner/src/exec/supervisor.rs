//! Calling the supervisor on the host.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result};
use formats::event::{Event, RunStatus, SnapshotStatus};
use formats::job::Job;
use formats::paths::SUPERVISOR;
use formats::summary::Failure;
use serde::de::DeserializeOwned;

use super::link;
use crate::remote::{Cmd, Host, Shell};
use crate::setup;
use crate::target::Target;

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Cancel,
    TimeOut,
}

fn supervisor(verb: &str) -> Cmd {
    Cmd::new(SUPERVISOR).arg(verb).sudo()
}

/// Logs in to ask about what is on a host already.
pub fn connect_to(target: &Target) -> Result<Host> {
    link::open(|| target.connect_existing())
}

/// Asks a current supervisor for a list, which is empty on a host that has never had the folder.
pub fn if_it_has<T>(
    host: &Host,
    folder: &str,
    list: impl FnOnce(&Host) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    if !host.test(&Cmd::new("test").args(["-d", folder]))? {
        return Ok(Vec::new());
    }
    setup::programs::install(host)?;
    list(host)
}

/// Starts a run, which then goes on without us, or learns why the host refuses it.
pub fn start(host: &Host, job: &Job) -> Result<Result<(), Failure>> {
    ask(host, &supervisor("start").stdin(serde_json::to_vec(job)?))
}

/// The latest runs whose stem or id is `name`, the newest first. An empty name fits any.
pub fn list(host: &Host, name: &str) -> Result<Vec<RunStatus>> {
    ask(host, &supervisor("list").arg(name))
}

/// The stems of the caller's runs that `name` fits and that ended over `age` ago.
pub fn ended(host: &Host, name: &str, age: Duration) -> Result<Vec<String>> {
    ask(
        host,
        &supervisor("ended").args([name, &age.as_secs().to_string()]),
    )
}

/// The latest run that `name` fits, if it is the caller's and its guest has not ended.
pub fn live_guest(host: &Host, name: &str) -> Result<Option<RunStatus>> {
    ask(host, &supervisor("guest").arg(name))
}

pub fn snapshots(host: &Host) -> Result<Vec<SnapshotStatus>> {
    ask(host, &supervisor("snapshots"))
}

pub fn remove_snapshot(host: &Host, name: &str) -> Result<()> {
    host.run(&supervisor("remove_snapshot").arg(name)).map(drop)
}

fn ask<T: DeserializeOwned>(host: &Host, cmd: &Cmd) -> Result<T> {
    let answer = host.run(cmd)?;
    serde_json::from_str(&answer).with_context(|| format!("the supervisor answered {answer:?}"))
}

/// Hands over a run's events, less the first `skip`.
pub fn follow(
    host: &Host,
    stem: &str,
    skip: usize,
    mut on_event: impl FnMut(Event) -> ControlFlow<()>,
) -> Result<()> {
    // The supervisor has the run's deadlines, and the link notices silence by itself.
    let follow = supervisor("follow")
        .args([stem, &skip.to_string()])
        .deadline(Duration::MAX);
    host.stream(&follow, |line| {
        let event =
            serde_json::from_str(line).with_context(|| format!("the supervisor said {line:?}"))?;
        Ok(on_event(event))
    })
}

/// Prints a program's output and error from these offsets on, in frames, until the run ends.
pub fn output(stem: &str, offsets: [u64; 2]) -> Cmd {
    let offsets = offsets.map(|offset| offset.to_string());
    supervisor("output")
        .arg(stem)
        .args(offsets)
        .deadline(Duration::MAX)
}

/// Reports on [`live_guest`], in frames, until it admits visitors. Then talks to a new command in it.
pub fn visit(name: &str) -> Cmd {
    supervisor("visit").arg(name).deadline(Duration::MAX)
}

/// Talks to the guest's `terminal` or `debugger`.
pub fn connect(name: &str) -> Cmd {
    supervisor("connect").arg(name).deadline(Duration::MAX)
}

pub fn stop(host: &Host, stem: &str, stop: Stop) -> Result<()> {
    let verb = match stop {
        Stop::Cancel => "cancel",
        Stop::TimeOut => "time_out",
    };
    host.run(&supervisor(verb).arg(stem)).map(drop)
}
