//! `runner bench`: the project's targets, each measured beside its baseline in one run.

mod capacity;
mod contention;
mod counted;
mod machine;
mod real_time;
mod report;
mod row;
mod speed;

use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use itertools::{Itertools, concat};

use super::batch::{Batch, Case, OnFailure};
use crate::error::usage;
use crate::lab::Release;
use crate::results::ResultsDir;
use crate::target::{HostName, Target};
use machine::BenchLab;
use report::Report;
use row::{Benchmark, LabRun, Setting};

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// How large a guest fits, and what it costs the host.
    Capacity,
    /// How fast it runs, against real memory and against stock Linux.
    Speed,
    /// How far its timings can be trusted.
    Fidelity,
}

#[derive(clap::Args)]
pub struct Command {
    suite: Suite,
    /// A host that is set up, to use in place of a lab. Sizes grow with its memory.
    #[arg(requires = "user")]
    host: Option<HostName>,
    /// The account on the host.
    user: Option<String>,
    /// The release of Debian that the lab runs [default: 12].
    #[arg(long, value_name = "RELEASE", conflicts_with = "host")]
    debian: Option<Release>,
    /// Add the large rows, which take hours.
    #[arg(long)]
    full: bool,
    /// Measure these rows only, large or not.
    #[arg(long, value_name = "ROW,...", value_delimiter = ',')]
    #[arg(conflicts_with = "full")]
    only: Vec<String>,
    /// How often to measure the rows that compare times.
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// Print data in place of a table.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    results: ResultsDir,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let mut setting = Setting::default();
        setting.lab.debian = self.debian.unwrap_or_default();
        setting.options.results = self.results.clone();
        let mut rows = self.rows(&setting)?;
        let mut batch = Batch::new("bench", &self.results.results_dir, OnFailure::Stop)?;
        let (target, mut lab) = match self.host.clone().zip(self.user.clone()) {
            Some((host, user)) => {
                let target = Target { host, user };
                setting.host_bytes = Some(target.connect()?.memory_bytes()?);
                rows = self.rows(&setting)?;
                (target, None)
            }
            None => {
                let mut cases = rows.iter().flat_map(|row| &row.cases);
                let host_bmks = cases.any(|case| case.spec.job.busy_host);
                let lab = BenchLab::new(setting.lab.debian, host_bmks)?;
                (lab.target.clone(), Some(lab))
            }
        };

        let cases = row::distinct_cases(&rows, self.repeats);
        let for_batch = |&(case, repeats): &(&LabRun, u16)| Case {
            label: format!("{}, sized for a lab with {}", case.spec.name, case.lab),
            repeats,
            ..Case::new(&target, case.spec.clone())
        };
        let is_timed = !matches!(self.suite, Suite::Capacity);
        let runs = batch.run_after(&cases.iter().map(for_batch).collect_vec(), |index| {
            (lab.as_mut()).map_or(Ok(()), |lab| lab.prepare(cases[index].0.lab, is_timed))
        });
        let run_of = |wanted: &LabRun, round: usize| {
            runs[cases.iter().position(|(case, _)| *case == wanted)?].get(round)
        };

        // What was measured before a failure took long, and still holds.
        let mut report = Report::new();
        for row in &rows {
            let rounds = (0..if row.repeats { self.repeats.into() } else { 1 })
                .filter_map(|round| row.cases.iter().map(|case| run_of(case, round)).collect());
            report.add(row, &rounds.collect_vec())?;
        }
        if self.json {
            writeln!(io::stdout(), "{:#}", serde_json::to_value(&report)?)?;
        } else {
            write!(io::stdout(), "{}", report.table())?;
        }
        if let Suite::Fidelity = self.suite {
            counted::draw(&setting, |case| run_of(case, 0))?;
        }
        batch.finish().and(lab.map_or(Ok(()), |lab| lab.down()))
    }

    fn rows(&self, setting: &Setting) -> Result<Vec<Benchmark>> {
        let mut rows = match self.suite {
            Suite::Capacity => capacity::rows(setting)?,
            Suite::Speed => speed::rows(setting)?,
            Suite::Fidelity => concat([
                counted::rows(setting)?,
                contention::rows(setting)?,
                real_time::rows(setting)?,
            ]),
        };
        let names = rows
            .iter()
            .map(|row| row.name.as_str())
            .dedup()
            .collect_vec();
        if let Some(unknown) = self.only.iter().find(|it| !names.contains(&it.as_str())) {
            let names = names.join(", ");
            return Err(usage(format_args!(
                "there is no row {unknown:?}; choose from {names}"
            )));
        }
        rows.retain(|row| match &self.only[..] {
            [] => self.full || !row.is_large,
            only => only.contains(&row.name),
        });
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_compares_a_run_with_itself() {
        let setting = Setting::default();
        for rows in [
            capacity::rows,
            speed::rows,
            counted::rows,
            contention::rows,
            real_time::rows,
        ] {
            for row in rows(&setting).unwrap() {
                let distinct = row::distinct_cases(std::slice::from_ref(&row), 1);
                assert_eq!(distinct.len(), row.cases.len(), "{}", row.name);
            }
        }
    }
}
