//! A job's files on the server's host, which must be this one or share its folders.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::print;
use crate::protocol::{ClientRequest, Listing, Ref, Selection};
use crate::transport::Endpoint;

/// `--follow` starts with as many lines as `tail` prints.
const TAIL_LINES: usize = 10;
const TAIL_BYTES: u32 = 64 << 10;

#[derive(clap::Args)]
pub struct Options {
    #[arg(value_name = "JID", required_unless_present = "running")]
    jids: Vec<Ref>,
    /// Take the jobs that are running.
    #[arg(short, long)]
    running: bool,
    /// Take their stderr, and not their stdout.
    #[arg(short, long)]
    error: bool,
    /// Print the logs' last lines, up to 64 KiB of each.
    #[arg(short, long, conflicts_with = "less")]
    tail: bool,
    /// Print their last lines, and new ones as they come.
    #[arg(short, long, conflicts_with = "less")]
    follow: bool,
    /// Open them in less.
    #[arg(short, long)]
    less: bool,
    /// Let less show colours.
    #[arg(short = 'R', requires = "less")]
    colours: bool,
    /// Use zless, for logs that have been compressed.
    #[arg(short = 'z', requires = "less")]
    compressed: bool,
}

pub fn show(server: &Endpoint, options: Options) -> Result<()> {
    let selection = Selection::new(options.jids, options.running);
    let listing: Listing = server.ask(&ClientRequest::Jobs(selection))?;
    let logs = listing.jobs.iter().filter_map(|job| listing.log(job));
    let chosen = |log: PathBuf| if options.error { stderr_of(&log) } else { log };
    let logs: Vec<_> = logs.map(chosen).collect();
    if logs.is_empty() {
        ensure!(options.running, "there is no log until a job has started");
        return Ok(());
    }
    let (viewer, flag) = match (options.less, options.compressed) {
        (true, true) => ("zless", options.colours.then_some("-R")),
        (true, false) => ("less", options.colours.then_some("-R")),
        _ if options.tail || options.follow => ("tail", options.follow.then_some("-F")),
        _ => return print(logs.iter().map(|log| log.display())),
    };
    let mut command = Command::new(viewer);
    if !options.less && logs.iter().any(|log| has_long_tail(log).unwrap_or(false)) {
        command.arg("-c").arg(TAIL_BYTES.to_string());
    }
    let error = command.args(flag).args(logs).exec();
    bail!("cannot run {viewer}: {error}")
}

/// Whether the last lines are over the limit, as when a progress bar never ends its line.
fn has_long_tail(log: &Path) -> io::Result<bool> {
    let mut file = File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES.into());
    file.seek(SeekFrom::Start(start))?;
    let mut end = Vec::new();
    file.take(TAIL_BYTES.into()).read_to_end(&mut end)?;
    Ok(start > 0 && end.iter().filter(|&&byte| byte == b'\n').count() <= TAIL_LINES)
}

fn stderr_of(log: &Path) -> PathBuf {
    log.with_added_extension("err")
}

pub fn copy_with_results(server: &Endpoint, jobs: Vec<Ref>, to: &Path) -> Result<()> {
    let listing: Listing = server.ask(&ClientRequest::Jobs(Selection::new(jobs, false)))?;
    let (mut folders, mut files) = (Folders::default(), Vec::new());
    for job in &listing.jobs {
        if let Some(log) = listing.log(job) {
            files.extend([stderr_of(&log), log].into_iter().filter(|it| it.exists()));
        }
        if let Some(name) = job.copied_name() {
            let (id, dir) = (job.id, &listing.spec(job).results_dir);
            let results = folders.starting(dir, name);
            ensure!(
                !results.is_empty(),
                "the results of job {id} are no longer in {dir}"
            );
            files.extend(results);
        }
    }
    ensure!(
        !files.is_empty(),
        "there is nothing to copy until a job has started"
    );

    fs::create_dir_all(to).with_context(|| format!("cannot create {}", to.display()))?;
    for file in files {
        let copy = to.join(file.file_name().unwrap_or_default());
        // Copying a file onto itself would empty it.
        if copy.canonicalize().ok() != Some(file.canonicalize()?) {
            fs::copy(&file, copy).with_context(|| format!("cannot copy {}", file.display()))?;
        }
    }
    print(["OK"])
}

/// Folders of results, each listed once however many jobs share it.
#[derive(Default)]
pub struct Folders(BTreeMap<String, BTreeSet<String>>);

impl Folders {
    /// The files in `dir` whose names begin with `prefix`.
    pub fn starting(&mut self, dir: &str, prefix: &str) -> Vec<PathBuf> {
        let names = self.0.entry(dir.into()).or_insert_with(|| {
            let entries = fs::read_dir(dir).into_iter().flatten().flatten();
            let files = entries.filter(|entry| entry.path().is_file());
            let names = files.flat_map(|entry| entry.file_name().into_string());
            names.collect()
        });
        let later = names.range(prefix.to_owned()..);
        let names = later.take_while(|name| name.starts_with(prefix));
        names.map(|name| Path::new(dir).join(name)).collect()
    }
}
