//! `runner bench`: the project's targets, each measured beside its baseline in one run.

mod capacity;
mod fidelity;
mod machine;
mod report;
mod row;
mod speed;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::error::usage;
use crate::remote::{HostName, Target};
use crate::{harness, ui};
use machine::Machine;
use report::Report;
use row::{Cost, Row};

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
    /// Add the large rows, which take hours.
    #[arg(long)]
    full: bool,
    /// Measure these rows only, large or not.
    #[arg(
        long,
        value_name = "ROW,...",
        value_delimiter = ',',
        conflicts_with = "full"
    )]
    only: Vec<String>,
    /// How often to measure the rows that compare times.
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,
    /// Print data in place of a table.
    #[arg(long)]
    json: bool,
    /// Where to copy each run's results.
    #[arg(long = "results_dir", value_name = "DIR", default_value = "results")]
    results_dir: PathBuf,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let rows = self.rows()?;
        harness::prepare_results_dir(&self.results_dir)?;
        let mut machine = match self.host.clone().zip(self.user.clone()) {
            Some((host, user)) => Machine::given(Target { host, user })?,
            None => Machine::own_lab(&rows)?,
        };

        let mut report = Report::new(&rows);
        let result = (0..self.repeats)
            .try_for_each(|round| self.measure(&rows, round, &mut machine, &mut report));
        // What was measured before a failure took long, and still holds.
        match self.json {
            true => writeln!(io::stdout(), "{:#}", serde_json::to_value(&report)?)?,
            false => write!(io::stdout(), "{report}")?,
        }
        result.and(machine.release())
    }

    fn rows(&self) -> Result<Vec<Row>> {
        let mut rows = match self.suite {
            Suite::Capacity => capacity::rows(),
            Suite::Speed => speed::rows(),
            Suite::Fidelity => fidelity::rows(),
        };
        let names = Vec::from_iter(rows.iter().map(|row| row.name));
        if let Some(unknown) = self
            .only
            .iter()
            .find(|name| !names.contains(&name.as_str()))
        {
            let names = names.join(", ");
            return Err(usage(format_args!(
                "there is no row {unknown:?}; choose from {names}"
            )));
        }
        rows.retain(|row| match self.only.is_empty() {
            true => self.full || row.cost == Cost::Minutes,
            false => self.only.iter().any(|name| name == row.name),
        });
        Ok(rows)
    }

    /// Takes every row once. Odd rounds go backwards, so that no side always comes first.
    fn measure(
        &self,
        rows: &[Row],
        round: u8,
        machine: &mut Machine,
        report: &mut Report,
    ) -> Result<()> {
        let rows = Vec::from_iter(rows.iter().filter(|row| round == 0 || row.repeats));
        let mut cases = row::distinct_cases(&rows);
        if round % 2 == 1 {
            cases.reverse();
        }

        let mut runs = Vec::new();
        let result = cases.iter().try_for_each(|&case| {
            ui::note(format_args!("Round {}: {case}", round + 1));
            runs.push((case, machine.run(case, &self.results_dir)?));
            Ok(())
        });
        for row in rows {
            let run_of = |wanted| {
                runs.iter()
                    .find(|(case, _)| *case == wanted)
                    .map(|run| &run.1)
            };
            if let Some(runs) = row.cases.iter().map(run_of).collect::<Option<Vec<_>>>() {
                report.add(row, &runs)?;
            }
        }
        match self.suite {
            Suite::Fidelity => result.and(fidelity::draw(&runs)),
            Suite::Capacity | Suite::Speed => result,
        }
    }
}
