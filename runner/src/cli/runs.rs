//! Coming back to a run that has outlived its watcher.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use formats::event::{Lease, Phase, RunStatus};
use formats::paths;
use formats::summary::{self, Kept, Outcome};
use indicatif::HumanBytes;

use crate::error::{self, usage};
use crate::exec::supervisor::{self, Stop};
use crate::exec::{self, Audience, link};
use crate::parse::examples;
use crate::remote::{Host, Shell};
use crate::results::{self, ResultsDir};
use crate::target::Target;
use crate::ui;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a host's latest runs, or show one.
    #[command(after_help = examples(&["status rack7 ann"]))]
    Status {
        #[command(flatten)]
        run: Selection,
        /// Print JSON, with the summary of each run that has ended.
        #[arg(long)]
        json: bool,
    },
    /// Watch a run to its end and copy its results, as its first watcher would have.
    #[command(after_help = examples(&["attach rack7 ann"]))]
    Attach {
        #[command(flatten)]
        run: Selection,
        #[command(flatten)]
        to: ResultsDir,
    },
    /// End a run, and wait until the host is restored.
    #[command(after_help = examples(&["cancel rack7 ann 5f3a9c1e"]))]
    Cancel {
        #[command(flatten)]
        run: Selection,
    },
    /// Copy a run's results. With a `/` in RUN, copy the files whose paths begin with it.
    #[command(after_help = examples(&["fetch rack7 ann 5f3a9c1e --results_dir results"]))]
    Fetch {
        #[command(flatten)]
        run: Selection,
        #[command(flatten)]
        to: ResultsDir,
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

impl Command {
    pub fn run(self, print_results_path: bool) -> Result<()> {
        match self {
            Self::Status { run, json } => status(&run, json),
            Self::Attach { run, to } => {
                results::prepare_dir(&to.results_dir)?;
                let host = supervisor::connect_to(&run.target)?;
                let (stem, audience) =
                    (run.find(&host)?.stem, Audience::User { print_results_path });
                exec::attach(host, &run.target, &stem, None, &to.results_dir, audience)
            }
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

        let list = |host: &Host| supervisor::list(host, name.unwrap_or(typed));
        let runs = supervisor::if_it_has(host, paths::RUNS, list)?;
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
    let host = supervisor::connect_to(&selection.target)?;
    let runs = selection.matching(&host)?;
    let mut stdout = io::stdout().lock();
    if json {
        return Ok(writeln!(stdout, "{:#}", serde_json::to_value(runs)?)?);
    }
    if runs.is_empty() {
        ui::note(format_args!("{} has had no runs", host.name()));
    }
    for run in runs.iter().rev() {
        let started = ui::local_time(run.started);
        let (state, detail) = describe(run);
        let label = (run.label.as_ref()).map_or(String::new(), |label| format!("  {label:?}"));
        writeln!(stdout, "{started}  {state:11}  {}{label}{detail}", run.stem)?;
    }
    Ok(())
}

fn describe(run: &RunStatus) -> (&'static str, String) {
    if let Some(Lease { state, until }) = run.kept {
        let paused = if state == Kept::Paused {
            "paused, "
        } else {
            ""
        };
        return ("kept", format!("  {paused}until {}", ui::local_time(until)));
    }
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

fn cancel(selection: &Selection) -> Result<()> {
    let mut host = supervisor::connect_to(&selection.target)?;
    let run = selection.find(&host)?;
    let stem = &run.stem;
    if run.kept.is_some() {
        supervisor::stop(&host, stem, Stop::Cancel)?;
        ui::note(format_args!("The guest of {stem} has ended"));
        return Ok(());
    }
    if run.summary.is_some() {
        ui::note(format_args!("{stem} has ended already"));
        return Ok(());
    }
    supervisor::stop(&host, stem, Stop::Cancel)?;
    let verdict = match exec::await_end(&mut host, &run)?.outcome {
        Outcome::Cancelled => "is cancelled",
        _ => "has ended already",
    };
    ui::note(format_args!(
        "{stem} {verdict}; `runner fetch` copies what it has"
    ));
    Ok(())
}

fn fetch(selection: &Selection, dir: &Path) -> Result<()> {
    results::prepare_dir(dir)?;
    let mut host = supervisor::connect_to(&selection.target)?;
    if let Some(prefix) = selection.run.as_deref().filter(|run| run.contains('/')) {
        return fetch_prefix(&mut host, prefix.trim_end_matches('*'), dir);
    }
    let run = selection.find(&host)?;
    if run.summary.is_none() && !run.supervised {
        exec::await_end(&mut host, &run)?;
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
            exec::unpack_collected(&dir.join(name))?;
        }
    }
    let name = prefix.rsplit('/').next().unwrap_or(prefix);
    ui::note(format_args!("Results: {}*", dir.join(name).display()));
    Ok(())
}
