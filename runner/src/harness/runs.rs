//! Coming back to a run that has outlived its watcher.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow};
use chrono::{DateTime, Local};
use formats::event::{Event, Phase, RunStatus};
use formats::paths;
use formats::summary::{self, Outcome};
use indicatif::HumanBytes;

use super::interrupt::Interrupt;
use super::receipt::Receipts;
use super::supervisor::{self, Stop};
use super::watch::Watch;
use super::{Completed, DEFAULT_RESULTS_DIR, companion, link, prepare_results_dir};
use crate::error::{self, usage};
use crate::remote::{Cmd, Host, Target};
use crate::{setup, ui};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a host's latest runs, or show one.
    Status {
        #[command(flatten)]
        run: Selection,
        /// Print JSON, with the summary of each run that has ended.
        #[arg(long)]
        json: bool,
    },
    /// Watch a run to its end and copy its results, as its first watcher would have.
    Attach {
        #[command(flatten)]
        run: Selection,
        #[command(flatten)]
        to: Destination,
    },
    /// End a run, and wait until the host is restored.
    Cancel {
        #[command(flatten)]
        run: Selection,
    },
    /// Copy a run's results. With a `/` in RUN, copy the files whose paths begin with it.
    Fetch {
        #[command(flatten)]
        run: Selection,
        #[command(flatten)]
        to: Destination,
    },
}

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    target: Target,

    /// The run's name, or the id that ends it [default: the host's latest run].
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run: Option<String>,
}

#[derive(clap::Args)]
pub struct Destination {
    /// Where to copy the results.
    #[arg(long = "results_dir", value_name = "DIR", default_value = DEFAULT_RESULTS_DIR)]
    results_dir: PathBuf,
}

impl Command {
    pub fn run(self, print_results_path: bool) -> Result<()> {
        match self {
            Self::Status { run, json } => status(&run, json),
            Self::Attach { run, to } => attach(&run, &to.results_dir, print_results_path),
            Self::Cancel { run } => cancel(&run),
            Self::Fetch { run, to } => fetch(&run, &to.results_dir),
        }
    }
}

impl Selection {
    /// The newest first.
    fn matching(&self, host: &Host) -> Result<Vec<RunStatus>> {
        let typed = self.run.as_deref().unwrap_or_default();
        // People paste the path of a result, too.
        let file = typed.rsplit('/').next().unwrap_or(typed);
        let name = file.split('.').next().filter(|name| !name.is_empty());

        let mut runs = Vec::new();
        if host.test(&Cmd::new("test").args(["-d", paths::RUNS]))? {
            setup::programs::install(host)?;
            runs = supervisor::list(host, name.unwrap_or(typed))?;
        }
        if runs.is_empty() && self.run.is_some() {
            let Target { host, user } = &self.target;
            return Err(usage(format_args!(
                "{host} has no run named {typed}; `runner status {host} {user}` lists its runs"
            )));
        }
        Ok(runs)
    }

    fn find(&self, host: &Host) -> Result<RunStatus> {
        let latest = self.matching(host)?.into_iter().next();
        latest.ok_or_else(|| usage(format_args!("{} has had no runs", host.name())))
    }
}

fn status(selection: &Selection, json: bool) -> Result<()> {
    let host = link::open(|| selection.target.connect_existing())?;
    let runs = selection.matching(&host)?;
    let mut stdout = io::stdout().lock();
    if json {
        return Ok(writeln!(stdout, "{:#}", serde_json::to_value(runs)?)?);
    }
    if runs.is_empty() {
        ui::note(format_args!("{} has had no runs", host.name()));
    }
    for run in runs.iter().rev() {
        let started = UNIX_EPOCH + Duration::from_secs(run.started);
        let started = DateTime::<Local>::from(started).format("%F %R");
        let (state, detail) = describe(run);
        writeln!(stdout, "{started}  {state:11}  {}{detail}", run.stem)?;
    }
    Ok(())
}

fn describe(run: &RunStatus) -> (&'static str, String) {
    let Some(summary) = &run.summary else {
        if !run.supervised {
            return ("interrupted", String::new());
        }
        let mut detail = format!("  {}", run.phase.map_or("Start", Phase::label));
        if let Some(progress) = run.progress {
            let (filled, total) = (progress.filled_bytes, progress.total_bytes);
            detail += &format!(": {} of {}", HumanBytes(filled), HumanBytes(total));
        }
        return ("running", detail);
    };
    match (summary.outcome, &summary.failure) {
        (Outcome::Completed, _) => ("completed", String::new()),
        (Outcome::Cancelled, _) => ("cancelled", String::new()),
        (Outcome::TimedOut, _) => ("timed_out", String::new()),
        (Outcome::Failed, failure) => {
            let cause = failure.iter().flat_map(|it| it.message.lines()).next();
            ("failed", format!("  {}", cause.unwrap_or_default()))
        }
    }
}

fn attach(selection: &Selection, dir: &Path, print_results_path: bool) -> Result<()> {
    prepare_results_dir(dir)?;
    let target = &selection.target;
    let host = link::open(|| target.connect_existing())?;
    let run = selection.find(&host)?;
    let watch = Watch::resuming(&run, Interrupt::catch()?);
    let run = super::see_through(host, target, watch, dir, &Receipts::as_asked())?;
    run.announce(print_results_path)
}

/// Watches a run that has been launched, and fetches its results whether or not it completes.
pub fn rejoin(
    target: &Target,
    stem: &str,
    timeout: Option<Duration>,
    dir: &Path,
) -> Result<Completed> {
    let host = link::open(|| target.connect_existing())?;
    let interrupt = Interrupt::catch()?;
    let run = launched(&host, stem)?;
    let watch = Watch::resuming(&run, interrupt).within(timeout, &host);
    super::see_through(host, target, watch, dir, &Receipts::default())
}

/// Returns once a shell that has been launched is ready for `attach`.
pub fn await_terminal(target: &Target, stem: &str) -> Result<()> {
    let host = link::open(|| target.connect_existing())?;
    let mut result = Err(anyhow!("the run's events ended before it did"));
    supervisor::follow(&host, stem, 0, |event| {
        match event {
            Event::Phase(Phase::Terminal) => result = Ok(()),
            Event::End(summary) => {
                result = Err(summary
                    .failure
                    .map_or(anyhow!("the guest has ended"), super::blamed));
            }
            _ => return ControlFlow::Continue(()),
        }
        ControlFlow::Break(())
    })?;
    result
}

fn launched(host: &Host, stem: &str) -> Result<RunStatus> {
    let run = supervisor::list(host, stem)?.into_iter().next();
    run.with_context(|| format!("{} no longer has the run {stem}", host.name()))
}

fn cancel(selection: &Selection) -> Result<()> {
    let mut host = link::open(|| selection.target.connect_existing())?;
    let run = selection.find(&host)?;
    if run.summary.is_some() {
        ui::note(format_args!("{} has ended already", run.stem));
        return Ok(());
    }
    let interrupt = Interrupt::catch()?;
    supervisor::stop(&host, &run.stem, Stop::Cancel)?;
    let mut watch = Watch::resuming(&run, interrupt);
    watch.companion.silent = true;
    let summary = watch.until_end(&mut host)?;
    let verdict = match summary.outcome {
        Outcome::Cancelled => "is cancelled",
        _ => "has ended already",
    };
    ui::note(format_args!(
        "{} {verdict}; `runner fetch` copies what it has",
        run.stem
    ));
    Ok(())
}

fn fetch(selection: &Selection, dir: &Path) -> Result<()> {
    prepare_results_dir(dir)?;
    let mut host = link::open(|| selection.target.connect_existing())?;
    if let Some(prefix) = selection.run.as_deref().filter(|run| run.contains('/')) {
        return fetch_prefix(&mut host, prefix.trim_end_matches('*'), dir);
    }
    let run = selection.find(&host)?;
    if run.summary.is_none() && !run.supervised {
        // Watching it makes the host write its summary.
        Watch::resuming(&run, Interrupt::catch()?).until_end(&mut host)?;
    }
    fetch_prefix(&mut host, &format!("{}/{}.", paths::RESULTS, run.stem), dir)?;
    match &run.summary {
        None if run.supervised => {
            return Err(error::workload(
                "the run is still going, so these results are not whole; `runner attach` waits for it",
            ));
        }
        Some(summary) => summary.failure.iter().for_each(ui::warn),
        None => {}
    }
    Ok(())
}

fn fetch_prefix(host: &mut Host, prefix: &str, dir: &Path) -> Result<()> {
    let prefix = prefix.strip_prefix("~/").unwrap_or(prefix);
    let mut files = host.files_starting(prefix)?;
    if files.is_empty() {
        let host = host.name();
        return Err(error::workload(format_args!(
            "{host} has no file whose path begins with {prefix}"
        )));
    }
    // A copy of the summary shows that the other copies are whole.
    let summary = format!("{prefix}{}", summary::EXTENSION);
    files.sort_by_key(|file| *file == summary);
    for file in &files {
        let name = Path::new(file).file_name().context("a file has no name")?;
        link::persist(host, |host| host.download(file, &dir.join(name)))?;
        if *file == summary && prefix.starts_with(paths::RESULTS) {
            companion::unpack_collected(&dir.join(name))?;
        }
    }
    let name = prefix.rsplit('/').next().unwrap_or(prefix);
    ui::note(format_args!("Results: {}*", dir.join(name).display()));
    Ok(())
}
