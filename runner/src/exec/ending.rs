//! Seeing a run to its end: bringing its results home, and turning its failure into our own.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use formats::paths;
use formats::program::EXIT_STATUS;
use formats::summary::{self, Blame, Failure, Kept, Outcome, Summary};
use plotting::Run;

use super::lab_console::{self, LabConsole};
use super::receipt::Receipts;
use super::watch::Watch;
use super::{Audience, link, present, progress, side_channels};
use crate::error::{self, usage};
use crate::remote::Host;
use crate::target::Target;
use crate::{results, ui};

/// Watches a run to its end, and fetches its results whether or not it completes.
pub fn see_through(
    mut host: Host,
    target: &Target,
    mut watch: Watch,
    dir: &Path,
    audience: Audience,
) -> Result<()> {
    let (stem, files) = (watch.stem, dir.join(watch.stem));
    let still_there = || format!("`runner attach {target} {stem}` may yet bring the results home");
    let console = LabConsole::of(&target.host);
    let with_console = |error| match &console {
        Some(console) => console.explain(error, &files.with_extension(lab_console::EXTENSION)),
        None => error,
    };
    watch.side_channels.silent = audience == Audience::Study;
    let summary = watch
        .until_end(&mut host)
        .map_err(with_console)
        .with_context(still_there)?;
    let is_within_line = watch.side_channels.finish().with_context(still_there)?;
    let receipts = Receipts::of(audience);
    receipts.close(target, stem, summary.failure.as_ref())?;

    // A job server copies good results to a folder of its own.
    let is_left_to_server = receipts.are_asked_for()
        && summary.failure.is_none()
        && dir == Path::new(results::DEFAULT_DIR);
    if !is_left_to_server {
        fetch(&mut host, stem, &summary, &files).with_context(still_there)?;
    }
    if let Some(kept) = summary.kept {
        let (state, way_in) = match kept {
            Kept::Running => ("running", "shell"),
            Kept::Paused => ("paused", "gdb"),
        };
        ui::note(format_args!(
            "The guest is kept {state}. `runner {way_in} {target}` goes into it, and `runner cancel {target}` ends it"
        ));
    }
    if let Some(failure) = summary.failure.clone() {
        let status = summary
            .workload
            .get(EXIT_STATUS)
            .and_then(|status| status.as_u64());
        return Err(match status.and_then(|status| u8::try_from(status).ok()) {
            _ if summary.outcome == Outcome::Cancelled && ui::has_lost_a_reader() => {
                io::Error::from(ErrorKind::BrokenPipe).into()
            }
            Some(status @ 1..) => error::with_status(status, failure),
            _ if failure.blame == Blame::Host => with_console(blamed(failure)),
            _ => blamed(failure),
        });
    }

    progress::conclude(&summary);
    if let Audience::User { print_results_path } = audience {
        if !is_left_to_server {
            present::sweeps(&Run::of(&files)?)?;
        }
        if print_results_path {
            let start = if is_within_line { "\n" } else { "" };
            writeln!(io::stdout(), "{start}RESULTS: {}/{stem}.", paths::RESULTS)?;
        }
    }
    Ok(())
}

/// `files` is the local path of the results, without an extension.
fn fetch(host: &mut Host, stem: &str, summary: &Summary, files: &Path) -> Result<()> {
    for extension in &summary.files {
        let remote = format!("{}/{stem}.{extension}", paths::RESULTS);
        link::persist(host, |host| {
            host.download(&remote, &files.with_extension(extension))
        })?;
    }
    // A host whose disk is full could send the summary but not save it.
    let summary_file = files.with_extension(summary::EXTENSION);
    if !summary
        .files
        .iter()
        .any(|extension| extension == summary::EXTENSION)
    {
        fs::write(&summary_file, serde_json::to_vec_pretty(summary)?)?;
    }
    ui::note(format_args!("Results: {}.*", files.display()));
    side_channels::unpack_collected(&summary_file)?;
    match &summary.profile {
        Some(profile) => present::flame_graph(&Run::of(files)?, profile),
        None => Ok(()),
    }
}

pub fn blamed(failure: Failure) -> anyhow::Error {
    match failure.blame {
        Blame::Request => usage(failure),
        Blame::Workload => error::workload(failure),
        Blame::Host => failure.into(),
    }
}
