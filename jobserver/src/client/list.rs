//! Tables of jobs and machines.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use tabwriter::TabWriter;

use super::cli::Format;
use super::{print, print_json, warn};
use crate::job::{Id, Job, State};
use crate::machine::Machine;
use crate::protocol::{Group, Listing, Request, Tally};
use crate::time::{self, SECOND};
use crate::transport::Endpoint;

/// A job, a setup task, or a whole matrix or tag.
#[derive(Default, Serialize)]
struct Row<'a> {
    jid: Id,
    kind: &'static str,
    status: String,
    class: &'a str,
    cmd: String,
    machine: Option<&'a str>,
    matrix: Option<Id>,
    tag: Option<Id>,
    /// How long the job ran, in seconds.
    duration: Option<i64>,
    results: Option<String>,
    error: Option<&'a str>,
    successor: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<BTreeMap<&'static str, u32>>,
}

impl<'a> Row<'a> {
    fn of_job(job: &'a Job, listing: &Listing) -> Self {
        let spec = listing.spec(job);
        let results = job.results_name().filter(|_| job.state == State::Done);
        Self {
            jid: job.id,
            kind: if spec.is_setup { "setup" } else { "job" },
            status: job.state.label().into(),
            class: &job.class,
            cmd: spec.shown_command(job.point),
            machine: job.machine.as_deref(),
            matrix: job.matrix,
            tag: job.tag,
            duration: job.seconds(),
            results: results.map(|name| within(&spec.results_dir, name)),
            error: job.error.as_deref(),
            successor: job.successor,
            members: None,
        }
    }

    fn of_group(group: &'a Group, listing: &Listing) -> Self {
        let first = group.first.as_ref();
        Self {
            jid: group.id,
            kind: group.kind.label(),
            status: describe(&group.tally),
            class: first.map_or("", |job| &job.class),
            cmd: first.map_or_else(String::new, |job| listing.spec(job).commands.join("; ")),
            members: Some(by_label(&group.tally)),
            ..Self::default()
        }
    }

    fn cells(self) -> [String; 6] {
        let jid = match self.members {
            Some(_) => format!("{} ({})", self.jid, self.kind),
            None => self.jid.to_string(),
        };
        let mut status = self.status;
        if let Some(seconds) = self.duration {
            let duration = humantime::format_duration(time::duration(seconds * SECOND));
            status = format!("{status} ({})", duration.to_string().replace(' ', ""));
        }
        let output = self
            .error
            .map(String::from)
            .or(self.results)
            .unwrap_or_default();
        let machine = self.machine.unwrap_or_default();
        [
            jid,
            status,
            self.class.into(),
            self.cmd,
            machine.into(),
            output,
        ]
    }
}

pub fn within(dir: &str, name: &str) -> String {
    format!("{}/{name}", dir.trim_end_matches('/'))
}

fn by_label(tally: &Tally) -> BTreeMap<&'static str, u32> {
    let mut counts = BTreeMap::new();
    for (state, count) in tally {
        *counts.entry(state.label()).or_default() += count;
    }
    counts
}

pub fn describe(tally: &Tally) -> String {
    let counts = by_label(tally).into_iter();
    match counts
        .map(|(label, count)| format!("{count} {label}"))
        .collect::<Vec<_>>()
    {
        counts if counts.is_empty() => "No jobs".into(),
        counts => counts.join(", "),
    }
}

fn rows(listing: &Listing) -> Vec<Row<'_>> {
    let mut rows: Vec<_> = listing
        .jobs
        .iter()
        .map(|job| Row::of_job(job, listing))
        .collect();
    rows.extend(
        listing
            .groups
            .iter()
            .map(|group| Row::of_group(group, listing)),
    );
    rows.sort_by_key(|row| row.jid);
    rows
}

pub fn jobs(server: &Endpoint, request: &Request, format: Format) -> Result<()> {
    let listing: Listing = server.ask(request)?;
    if format.json {
        print_json(&rows(&listing))?
    } else {
        print(job_table(&listing)?.lines().map(str::trim_end))?
    }
    stalls(&listing).for_each(warn);
    Ok(())
}

pub fn stalls(listing: &Listing) -> impl Iterator<Item = String> {
    let stall =
        |class| format!("jobs wait for class {class}, which has no machine; see `j machine ls`");
    listing
        .unserved
        .iter()
        .map(stall)
        .chain(listing.trouble.clone())
}

pub fn job_table(listing: &Listing) -> Result<String> {
    let titles = ["Job", "Status", "Class", "Command", "Machine", "Output"];
    table(titles, rows(listing).into_iter().map(Row::cells))
}

pub fn machine_table(machines: &[Machine]) -> Result<String> {
    let cells = |machine: &Machine| {
        let running = machine
            .running
            .map_or_else(String::new, |id| id.to_string());
        [machine.address.clone(), machine.class.clone(), running]
    };
    table(["Machine", "Class", "Running"], machines.iter().map(cells))
}

fn table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    for cells in [titles.map(String::from)].into_iter().chain(rows) {
        // A tab would break the table, and an escape would reach the terminal.
        let cells = cells.map(|cell| cell.replace(char::is_control, " "));
        writeln!(table, "{}", cells.join("\t"))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}
