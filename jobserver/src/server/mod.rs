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
mod submit;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::{Arc, mpsc};
use std::{env, panic, thread};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::command_line;
use crate::executor::{Folder, slurm, step_runner};
use crate::protocol::{ClientRequest, Reply};
use crate::transport::Endpoint;
use paths::ServerPaths;
use scheduler::Scheduler;
use store::Store;

/// Queue experiments for a pool of machines, and bring their results home. `j` is the client.
#[derive(clap::Parser)]
#[command(name = "expjobserver", version)]
#[command(after_help = "expjobserver runner logs")]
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
    let database = paths.log_dir.join(store::DATABASE).metadata()?.ino();
    let door = cli.endpoint.listen()?;

    // Half a server would take jobs and never run them.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));

    let (bell, rings) = mpsc::sync_channel(1);
    let server = Arc::new(Server {
        store: Mutex::new(store),
        paths,
        database,
        failure: Mutex::default(),
        bell,
    });
    let (scheduler, answerer) = (Scheduler::new(&server, cli.notify)?, Arc::clone(&server));
    thread::spawn(move || door.serve(|request| answerer.answer(request)));
    scheduler.run(&rings)
}

/// What the scheduler and the threads that answer requests share.
struct Server {
    store: Mutex<Store>,
    paths: ServerPaths,
    /// The inode of the database that is open.
    database: u64,
    /// Why the scheduler's last pass failed.
    failure: Mutex<Option<String>>,
    /// Wakes the scheduler.
    bell: mpsc::SyncSender<()>,
}

impl Server {
    fn answer(&self, request: ClientRequest) -> Result<Reply> {
        self.require_files()?;
        let store = self.store.lock();
        let mut reply = store.transaction(|| requests::handle(&store, &self.paths, request))?;
        drop(store);
        match &mut reply {
            Reply::Confirmation(_) => _ = self.bell.try_send(()),
            Reply::Listing(listing) => listing.trouble = self.trouble(),
            _ => {}
        }
        Ok(reply)
    }
}
