//! Tables of jobs and machines.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use itertools::{Itertools, chain};
use serde::Serialize;
use tabwriter::TabWriter;

use super::cli::Format;
use super::warn;
use crate::job::{Id, JobRecord};
use crate::machine::Machine;
use crate::protocol::{ClientRequest, Group, Listing, Tally};
use crate::time::{self, SECOND};
use crate::transport::Endpoint;

/// A job, a setup task, or a whole matrix or tag.
#[derive(Default, Serialize)]
struct ListRow<'a> {
    jid: Id,
    kind: String,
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
    members: Option<BTreeMap<String, u32>>,
}

impl<'a> ListRow<'a> {
    fn of_job(job: &'a JobRecord, listing: &Listing) -> Self {
        let spec = listing.spec(job);
        Self {
            jid: job.id,
            kind: if spec.is_setup { "setup" } else { "job" }.into(),
            status: job.state.to_string(),
            class: &job.class,
            cmd: spec.shown_command(job.point),
            machine: job.machine.as_deref(),
            matrix: job.matrix,
            tag: job.tag,
            duration: job.seconds(),
            results: job
                .copied_name()
                .map(|name| within(&spec.results_dir, name)),
            error: job.error.as_deref(),
            successor: job.successor,
            members: None,
        }
    }

    fn of_group(group: &'a Group, listing: &Listing) -> Self {
        let first = group.first.as_ref();
        Self {
            jid: group.id,
            kind: group.kind.to_string(),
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
        let output = self.error.map(String::from).or(self.results);
        let (class, machine) = (self.class.into(), self.machine.unwrap_or_default().into());
        [
            jid,
            status,
            class,
            self.cmd,
            machine,
            output.unwrap_or_default(),
        ]
    }
}

pub fn within(dir: &str, name: &str) -> String {
    format!("{}/{name}", dir.trim_end_matches('/'))
}

fn by_label(tally: &Tally) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for (state, count) in tally {
        *counts.entry(state.to_string()).or_default() += count;
    }
    counts
}

pub fn describe(tally: &Tally) -> String {
    if tally.is_empty() {
        return "No jobs".into();
    }
    let count = |(label, count)| format!("{count} {label}");
    by_label(tally).into_iter().map(count).join(", ")
}

fn rows(listing: &Listing) -> Vec<ListRow<'_>> {
    let jobs = listing.jobs.iter().map(|job| ListRow::of_job(job, listing));
    let groups = listing
        .groups
        .iter()
        .map(|it| ListRow::of_group(it, listing));
    chain(jobs, groups).sorted_by_key(|row| row.jid).collect()
}

pub fn jobs(server: &Endpoint, request: &ClientRequest, format: Format) -> Result<()> {
    let listing: Listing = server.ask(request)?;
    format.print(&rows(&listing), || job_table(&listing))?;
    stalls(&listing).for_each(warn);
    Ok(())
}

pub fn stalls(listing: &Listing) -> impl Iterator<Item = String> {
    let stall =
        |class| format!("jobs wait for class {class}, which has no machine; see `j machine ls`");
    chain(listing.unserved.iter().map(stall), listing.trouble.clone())
}

pub fn job_table(listing: &Listing) -> Result<String> {
    let titles = ["Job", "Status", "Class", "Command", "Machine", "Output"];
    table(titles, rows(listing).into_iter().map(ListRow::cells))
}

pub fn machine_table(machines: &[Machine]) -> Result<String> {
    let cells = |machine: &Machine| {
        let running = machine.running.iter().join("");
        [machine.address.clone(), machine.class.clone(), running]
    };
    table(["Machine", "Class", "Running"], machines.iter().map(cells))
}

fn table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    for cells in chain([titles.map(String::from)], rows) {
        writeln!(table, "{}", tab_separated(&cells))?;
    }
    let text = String::from_utf8(table.into_inner()?)?;
    Ok(text
        .lines()
        .map(|line| line.trim_end().to_owned() + "\n")
        .collect())
}

/// A tab in a cell would break the table, and an escape would reach the terminal.
pub fn tab_separated(cells: &[String]) -> String {
    let flatten = |cell: &String| cell.replace(char::is_control, " ");
    cells.iter().map(flatten).join("\t")
}
