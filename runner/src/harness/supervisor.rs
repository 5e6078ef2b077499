//! Calling the supervisor on the host.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result};
use formats::event::{Event, RunStatus};
use formats::job::Job;
use formats::paths::SUPERVISOR;
use formats::summary::Failure;

use crate::remote::{Cmd, Host};

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Cancel,
    TimeOut,
}

fn supervisor(verb: &str) -> Cmd {
    Cmd::new(SUPERVISOR).arg(verb).sudo()
}

/// Starts a run, which then goes on without us, or learns why the host refuses it.
pub fn start(host: &Host, job: &Job) -> Result<Result<(), Failure>> {
    let verdict = host.run(&supervisor("start").stdin(serde_json::to_vec(job)?))?;
    serde_json::from_str(&verdict).with_context(|| format!("the supervisor answered {verdict:?}"))
}

/// The latest runs whose stem or id is `name`, the newest first. An empty name fits any.
pub fn list(host: &Host, name: &str) -> Result<Vec<RunStatus>> {
    let runs = host.run(&supervisor("list").arg(name))?;
    serde_json::from_str(&runs).with_context(|| format!("the supervisor answered {runs:?}"))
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
