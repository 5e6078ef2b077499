//! Performing one run: it is sent to the host's supervisor, watched, and its results are fetched.

mod debugger;
mod ending;
mod guest;
mod input;
mod interrupt;
mod lab_console;
pub mod link;
mod output;
mod present;
mod progress;
mod receipt;
mod side_channels;
pub mod supervisor;
mod supply;
pub mod visit;
mod watch;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use formats::event::{Event, Phase, RunStatus};
use formats::job::Job;
use formats::program::Input;
use formats::summary::Summary;

pub use side_channels::unpack_collected;

use crate::remote::{Host, Shell};
use crate::spec::RunSpec;
use crate::target::Target;
use crate::{error, results};
use ending::{blamed, see_through};
use interrupt::Interrupt;
use receipt::Receipts;
use supervisor::Stop;
use watch::Watch;

/// Who a run is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// A person or a job server, who sees its output and its tables.
    User { print_results_path: bool },
    /// A study, which reads its files and has stdout to itself.
    Study,
}

/// A run that the host has taken on. It goes on there whether or not anyone watches.
pub struct Started<'a> {
    target: &'a Target,
    results_dir: &'a Path,
    audience: Audience,
    host: Host,
    job: Job,
    interrupt: Interrupt,
}

pub fn start<'a>(target: &'a Target, spec: &'a RunSpec, audience: Audience) -> Result<Started<'a>> {
    let job = spec.job_for(target)?;
    let is_kept = job
        .guest
        .as_ref()
        .is_some_and(|guest| guest.vm.keep.is_some());
    let input = job.workload.program().map(|program| program.input);
    if input == Some(Input::Pipe) && audience == Audience::Study {
        return Err(error::usage(
            "our input could serve only a study's first run; --copy it in place of --stdin",
        ));
    }
    if is_kept
        && audience
            != (Audience::User {
                print_results_path: false,
            })
    {
        return Err(error::usage(
            "a kept guest would hold the host against the next run; leave out --keep",
        ));
    }
    results::prepare_dir(&spec.results_dir)?;
    let receipts = Receipts::of(audience);
    let (host, job, interrupt) = hand_over(target, spec, job, &receipts)?;
    Ok(Started {
        target,
        results_dir: &spec.results_dir,
        audience,
        host,
        job,
        interrupt,
    })
}

impl Started<'_> {
    pub fn stem(&self) -> &str {
        &self.job.stem
    }

    /// Watches the run to its end, and fetches its results whether or not it completes.
    pub fn finish(self) -> Result<()> {
        let watch = Watch::from_start(&self.job, &self.host, self.interrupt);
        see_through(
            self.host,
            self.target,
            watch,
            self.results_dir,
            self.audience,
        )
    }
}

/// Starts a run and leaves it to the host. Returns its stem.
pub fn detach(target: &Target, spec: &RunSpec) -> Result<String> {
    let (host, job, interrupt) =
        hand_over(target, spec, spec.job_for(target)?, &Receipts::default())?;
    if interrupt.has_come() {
        supervisor::stop(&host, &job.stem, Stop::Cancel)?;
        return Err(error::workload("the run was cancelled"));
    }
    Ok(job.stem)
}

fn hand_over(
    target: &Target,
    spec: &RunSpec,
    job: Job,
    receipts: &Receipts,
) -> Result<(Host, Job, Interrupt)> {
    let mut host = link::open(|| target.connect())?;
    let job = link::persist(&mut host, |host| {
        supply::supply(spec, job.clone(), host, target)
    })?;
    let interrupt = Interrupt::catch()?;
    receipts.open(target, &job.stem)?;
    if let Err(refusal) = link::persist(&mut host, |host| supervisor::start(host, &job))? {
        receipts.close(target, &job.stem, Some(&refusal))?;
        return Err(blamed(refusal));
    }
    Ok((host, job, interrupt))
}

/// Does for a run that was started earlier what its first watcher would have.
pub fn attach(
    host: Host,
    target: &Target,
    stem: &str,
    timeout: Option<Duration>,
    dir: &Path,
    audience: Audience,
) -> Result<()> {
    let run = supervisor::list(&host, stem)?.into_iter().next();
    let run = run.with_context(|| format!("{} no longer has the run {stem}", host.name()))?;
    let watch = Watch::resuming(&run, Interrupt::catch()?).within(timeout, &host);
    see_through(host, target, watch, dir, audience)
}

/// Waits for a run's summary, and fetches nothing. The host writes one even if the run was cut off.
pub fn await_end(host: &mut Host, run: &RunStatus) -> Result<Summary> {
    let mut watch = Watch::resuming(run, Interrupt::catch()?);
    watch.side_channels.silent = true;
    watch.until_end(host)
}

/// Returns once a detached shell is ready for `attach`.
pub fn await_terminal(target: &Target, stem: &str) -> Result<()> {
    let host = supervisor::connect_to(target)?;
    let mut result = Err(anyhow!("the run's events ended before it did"));
    supervisor::follow(&host, stem, 0, |event| {
        result = match event {
            Event::Phase(Phase::Terminal) => Ok(()),
            Event::End(summary) => Err(summary
                .failure
                .map_or(anyhow!("the guest has ended"), blamed)),
            _ => return ControlFlow::Continue(()),
        };
        ControlFlow::Break(())
    })?;
    result
}
