//! `j job stat`: a table of jobs, for programs and spreadsheets.

mod column;
mod mapper;
mod output;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::ArgGroup;
use serde_json::Value;

use super::list::tab_separated;
use super::logs::Folders;
use super::print;
use crate::job::JobRecord;
use crate::protocol::{ClientRequest, Listing, Ref, Selection};
use crate::transport::Endpoint;
use column::{Columns, Facts};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("selection").required(true).multiple(true))]
#[command(group = ArgGroup::new("format").required(true))]
pub struct Options {
    /// Take these jobs, matrices or tags.
    #[arg(long, num_args = 1.., group = "selection")]
    id: Vec<Ref>,
    /// Take every job from N on.
    #[arg(long, value_name = "N", group = "selection")]
    after: Option<Ref>,
    /// Take the jobs that are running.
    #[arg(long, group = "selection")]
    running: bool,
    /// Keep only the jobs that are done and have results.
    #[arg(long = "only_done")]
    only_done: bool,
    /// Another folder to which results may have been moved.
    #[arg(long = "alt_paths", value_name = "DIR", num_args = 1..)]
    alt_paths: Vec<String>,

    /// Print CSV.
    #[arg(long, group = "format")]
    csv: bool,
    /// Print an array of objects.
    #[arg(long, group = "format")]
    json: bool,
    /// Print columns with tabs between.
    #[arg(long, group = "format")]
    text: bool,
    /// Leave out the headings.
    #[arg(long = "no_headers")]
    no_headers: bool,

    /// Replace each row with what PROG prints. It reads one JSON object, and prints another.
    #[arg(long, value_name = "PROG")]
    mapper: Option<String>,

    #[command(flatten)]
    columns: Columns,
}

/// A job's cells, by heading.
type Record = BTreeMap<String, Value>;

pub fn run(server: &Endpoint, options: &Options) -> Result<()> {
    let (choices, mapper) = (&options.columns.choices, options.mapper.as_deref());
    ensure!(
        mapper.is_some() || choices.iter().any(|choice| choice.is_shown),
        "choose at least one column, such as --jid or --status"
    );
    let mut listing: Listing = server.ask(&ClientRequest::Jobs(Selection {
        ids: options.id.clone(),
        after: Vec::from_iter(options.after),
        running: options.running,
    }))?;
    if options.only_done {
        listing.jobs.retain(|job| job.copied_name().is_some());
    }

    let mut folders = Folders::default();
    let facts = listing.jobs.iter().map(|job| Facts {
        job,
        listing: &listing,
        results_dir: results_dir(job, &listing, &options.alt_paths, &mut folders),
        suffix: &options.columns.suffix,
    });
    let records = mapper::records(&facts.collect::<Vec<_>>(), choices, mapper)?;
    let lines = output::grid(&records, !options.no_headers);
    match (options.json, options.csv) {
        (true, _) => print([serde_json::to_string(&records)?]),
        (_, true) => output::csv(lines),
        _ => print(lines.map(|cells| tab_separated(&cells))),
    }
}

/// The job's own folder, unless its results are found only in another.
fn results_dir<'a>(
    job: &JobRecord,
    listing: &'a Listing,
    others: &'a [String],
    folders: &mut Folders,
) -> &'a str {
    let own = &listing.spec(job).results_dir;
    let name = job.results_name().filter(|_| !others.is_empty());
    let mut dirs = [own].into_iter().chain(others);
    let found = name.and_then(|name| dirs.find(|dir| !folders.starting(dir, name).is_empty()));
    found.unwrap_or(own)
}
