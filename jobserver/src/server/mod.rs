//! `expjobserver`.

mod attempt;
mod changes;
mod health;
mod notify;
mod paths;
mod privacy;
mod requests;
mod scheduler;
mod store;

use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::{Arc, Mutex, mpsc};
use std::{env, panic, thread};

use anyhow::{Result, ensure};

use crate::command_line;
use crate::executor::{Folder, slurm, step_runner};
use crate::protocol::Reply;
use crate::transport::Endpoint;
use health::Health;
use paths::ServerPaths;
use scheduler::Scheduler;
use store::Store;

/// Queue experiments for a pool of machines, and bring their results home. `j` is the client.
#[derive(clap::Parser)]
#[command(name = "expjobserver", version)]
#[command(after_help = "Example:\n  expjobserver runner logs")]
struct Cli {
    /// Each job runs as `RUNNER --print_results_path WORDS...`.
    runner: PathBuf,

    /// Holds the jobs' logs and the database. It is created if need be.
    log_dir: PathBuf,

    /// Ignored: the server logs to stderr.
    logging_config: Option<PathBuf>,

    /// Ignored: a new database needs no flag, and a damaged one is never replaced.
    #[arg(long = "allow_snap_fail")]
    allow_snap_fail: bool,

    /// The 0sim runner that copies results, and rejoins or cancels runs [default: the `runner`
    /// beside this program, or else RUNNER].
    #[arg(long, value_name = "PROGRAM")]
    fetcher: Option<PathBuf>,

    /// What starts the runner.
    #[arg(long, value_enum, default_value_t = Executor::Local)]
    executor: Executor,

    #[command(flatten)]
    endpoint: Endpoint,

    #[command(flatten)]
    notify: notify::Options,

    #[command(flatten)]
    slurm: slurm::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Executor {
    Local,
    Slurm,
}

pub fn main() -> ExitCode {
    command_line::exit_code(match &*env::args_os().collect::<Vec<_>>() {
        [_, flag, folder] if flag == step_runner::FLAG => step_runner::run(&Folder(folder.into())),
        _ => serve(command_line::parse()),
    })
}

fn serve(cli: Cli) -> Result<()> {
    ensure!(
        cli.executor == Executor::Slurm || cli.slurm.placement == slurm::Placement::Driver,
        "--placement needs --executor slurm"
    );
    let mut paths = ServerPaths::resolve(&cli)?;
    let store = Store::open(&paths.log_dir)?;
    paths.prepare_steps(&store)?;
    let health = Arc::new(Health::new(&paths.log_dir)?);
    let paths = Arc::new(paths);
    let door = cli.endpoint.listen()?;

    // Half a server would take jobs and never run them.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));

    let (bell, rings) = mpsc::sync_channel(1);
    let scheduler = Scheduler::new(Arc::clone(&paths), &store, cli.notify, bell.clone())?;
    let store = Arc::new(Mutex::new(store));
    let (scheduler_store, scheduler_health) = (Arc::clone(&store), Arc::clone(&health));

    let answer = move |request| {
        health.require_files()?;
        let store = store.lock().expect("a panic ends the server");
        let changes_before = store.changes();
        let mut reply = store.transaction(|| requests::handle(&store, &paths, request));
        if store.changes() != changes_before {
            let _ = bell.try_send(());
        }
        drop(store);
        if let Ok(Reply::Listing(listing)) = &mut reply {
            listing.trouble = health.trouble();
        }
        reply
    };
    thread::spawn(move || door.serve(answer));
    scheduler.run(&scheduler_store, &scheduler_health, &rings)
}
