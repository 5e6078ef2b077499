//! The command that each kind of step runs.

use anyhow::{Context, Result};

use crate::executor::{Fetch, Order};
use crate::job::{JobRecord, Spec};
use crate::server::attempt::{Attempt, Step};
use crate::server::paths::ServerPaths;
use crate::server::store::Store;
use crate::template::{self, MACHINE};
use crate::time::{MINUTE, Millis};

const PRINT_RESULTS_PATH: &str = "--print_results_path";
/// Enough to start a lab that is down.
const ABORT_LIMIT: Millis = 15 * MINUTE;

pub fn command(job: &JobRecord, spec: &Spec, index: usize) -> String {
    let machine = job.machine.as_deref().unwrap_or(MACHINE);
    spec.command_at(index, job.point).replace(MACHINE, machine)
}

pub fn order(store: &Store, paths: &ServerPaths, attempt: &Attempt) -> Result<Order> {
    let job = store.job(attempt.job)?;
    let spec = store.spec(job.spec)?;
    let fetch = Fetch {
        program: paths.fetcher.clone(),
        results_dir: spec.results_dir.clone(),
    };
    let about_run = |words: &[&str]| {
        let receipt = attempt.receipt.as_ref();
        let run = receipt.context("the step has no receipt")?;
        let words = [words, &["--", &run.host, &run.user, &run.stem]].concat();
        anyhow::Ok(words.into_iter().map(String::from).collect())
    };
    let (args, limit) = match attempt.step {
        Step::Run { command: index } => {
            let mut args = template::words(&command(&job, &spec, index));
            args.insert(0, PRINT_RESULTS_PATH.into());
            (args, None)
        }
        Step::Rejoin { .. } => (about_run(&[PRINT_RESULTS_PATH, "attach"])?, None),
        Step::Abort { .. } => (about_run(&["cancel"])?, Some(ABORT_LIMIT)),
        Step::Copy { .. } => {
            let source = job.login.as_ref().zip(job.results.as_ref());
            let (login, results) = source.context("the job has no results")?;
            (fetch.args(login, results), Some(Fetch::LIMIT))
        }
    };
    Ok(Order {
        program: match attempt.step {
            Step::Run { .. } => paths.runner.clone(),
            _ => paths.fetcher.clone(),
        },
        args,
        dir: paths.working_dir.clone(),
        log: paths.log_dir.join(job.log.context("the job has no log")?),
        limit,
        fetch: (attempt.on_slurm && paths.on_node().is_some()).then_some(fetch),
    })
}
