//! The program that owns a run on the host. The runner calls it through sudo.

mod agent;
mod calibration;
mod clock;
mod control;
mod fidelity;
mod growth;
mod guest;
mod health;
mod host;
mod ioctl;
mod journal;
mod keep;
mod meter;
mod plan;
mod profile;
mod qemu;
mod relay;
mod report;
mod results;
mod run;
mod signals;
mod snapshot;
mod store;
mod visitors;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use formats::job::Job;
use formats::summary::{Blame, Failure};
use rustix::fs::Mode;

use crate::host::probe::{Facts, Kvm};
use crate::journal::RunDir;
use crate::report::Stopped;
use crate::signals::Order;

const USAGE: &str = "\
usage: supervisor start < JOB        start a run and leave it; prints the verdict as JSON
       supervisor follow STEM SKIP   print a run's events, less the first SKIP, until it ends
       supervisor list NAME          print the latest runs with this stem or id, or any if empty
       supervisor ended NAME AGE     print the stems of those of yours that ended AGE seconds ago
       supervisor output STEM O E    print a program's output and error, from these offsets on
       supervisor connect NAME       talk to the guest's `terminal` or `debugger`
       supervisor guest NAME         print that run, or the latest, if its guest is yours and lives
       supervisor visit NAME         print as `guest` does, in frames, then start a command in it
       supervisor survey             print what this host could run
       supervisor snapshots          print the snapshots
       supervisor remove_snapshot N  remove the snapshot named N
       supervisor keep_disks         keep the disks that snapshots need, and no others
       supervisor cancel STEM        end a run as cancelled
       supervisor time_out STEM      end a run as timed out
       supervisor kill STEM          send SIGKILL to a run's workload";

fn main() -> ExitCode {
    // Every file and socket of a run is for its owner alone.
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    let args: Vec<_> = std::env::args().skip(1).collect();
    match dispatch(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[&str]) -> Result<()> {
    match *args {
        ["start"] => {
            host::session::leave();
            let job: Job = serde_json::from_reader(io::stdin().lock())?;
            let dir = RunDir::of(&job.stem)?;
            let verdict = control::start(job).inspect_err(|_| dir.discard_uploads());
            let verdict = verdict.map_err(|error| failure(&error));
            answer(verdict)
        }
        ["follow", stem, skip] => control::follow(stem, skip.parse()?),
        ["list", name] => answer(control::list(name)?),
        ["ended", name, age] => answer(control::ended(name, Duration::from_secs(age.parse()?))?),
        ["output", stem, out, err] => relay::output(stem, [out.parse()?, err.parse()?]),
        ["connect", name] => relay::connect(name),
        ["guest", name] => answer(control::live_guest(name)?),
        ["visit", name] => control::visit(name),
        ["survey"] => answer(plan::survey(&Facts::probe(Kvm::AsFound)?)),
        ["snapshots"] => answer(snapshot::list()?),
        ["remove_snapshot", name] => snapshot::remove(name),
        ["keep_disks"] => snapshot::keep_disks(),
        ["cancel", stem] => control::order(stem, Order::Cancel),
        ["time_out", stem] => control::order(stem, Order::TimeOut),
        ["kill", stem] => control::order(stem, Order::KillWorkload),
        _ => bail!(USAGE),
    }
}

fn answer(value: impl serde::Serialize) -> Result<()> {
    Ok(serde_json::to_writer(io::stdout(), &value)?)
}

/// An error that blames nothing else is the host's.
fn failure(error: &anyhow::Error) -> Failure {
    let blame = match error.downcast_ref::<Failure>() {
        Some(failure) => failure.blame,
        None if error.is::<Stopped>() => Blame::Workload,
        None => Blame::Host,
    };
    blame.because(format!("{error:#}"))
}
