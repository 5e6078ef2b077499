//! Seeing a run to its end: bringing its results home, and turning its failure into our own.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use formats::paths;
use formats::program::EXIT_STATUS;
use formats::summary::{self, Blame, Failure, Outcome};

use super::lab_console::{self, LabConsole};
use super::receipt::Receipts;
use super::watch::Watch;
use super::{Completed, DEFAULT_RESULTS_DIR, companion, link, progress};
use crate::error::{self, usage};
use crate::remote::{Host, Target};
use crate::ui;

/// Watches a run to its end, and fetches its results whether or not it completes.
pub fn see_through(
    mut host: Host,
    target: &Target,
    mut watch: Watch,
    dir: &Path,
    receipts: &Receipts,
) -> Result<Completed> {
    let stem = watch.stem;
    let still_there = || {
        let Target { host, user } = target;
        format!("`runner attach {host} {user} {stem}` may yet bring the results home")
    };
    let console = LabConsole::of(&target.host);
    let with_console = |error| match &console {
        Some(console) => console.explain(
            error,
            &dir.join(stem).with_extension(lab_console::EXTENSION),
        ),
        None => error,
    };
    let summary = watch.until_end(&mut host).map_err(with_console);
    let run = Completed {
        stem: stem.into(),
        summary: summary.with_context(still_there)?,
        dir: dir.into(),
        within_line: watch.companion.finish().with_context(still_there)?,
    };
    let failure = run.summary.failure.clone();
    receipts.close(target, stem, failure.as_ref())?;

    // A job server copies good results to a folder of its own.
    let left_to_server =
        receipts.are_asked_for() && failure.is_none() && dir == Path::new(DEFAULT_RESULTS_DIR);
    if !left_to_server {
        fetch(&mut host, &run).with_context(still_there)?;
    }
    let Some(failure) = failure else {
        progress::conclude(&run.summary);
        return Ok(run);
    };
    let status = run.summary.workload.get(EXIT_STATUS);
    Err(
        match status.and_then(|it| u8::try_from(it.as_u64()?).ok()) {
            _ if run.summary.outcome == Outcome::Cancelled && ui::has_lost_a_reader() => {
                io::Error::from(ErrorKind::BrokenPipe).into()
            }
            Some(status @ 1..) => error::with_status(status, failure),
            _ if failure.blame == Blame::Host => with_console(blamed(failure)),
            _ => blamed(failure),
        },
    )
}

fn fetch(host: &mut Host, run: &Completed) -> Result<()> {
    for extension in &run.summary.files {
        let remote = format!("{}/{}.{extension}", paths::RESULTS, run.stem);
        link::persist(host, |host| host.download(&remote, &run.file(extension)))?;
    }
    // A host whose disk is full has only been able to tell us.
    if !run.summary.files.iter().any(|it| it == summary::EXTENSION) {
        let json = serde_json::to_vec_pretty(&run.summary)?;
        fs::write(run.file(summary::EXTENSION), json)?;
    }
    ui::note(format_args!("Results: {}", run.file("*").display()));
    companion::unpack_collected(&run.file(summary::EXTENSION))
}

pub fn blamed(failure: Failure) -> anyhow::Error {
    match failure.blame {
        Blame::Request => usage(failure),
        Blame::Workload => error::workload(failure),
        Blame::Host => failure.into(),
    }
}
