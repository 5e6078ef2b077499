//! A benchmark's figures, as a table and as data.

use std::fmt;

use anyhow::Result;
use comfy_table::{Table, presets};
use formats::summary::Clock;
use serde::Serialize;

use super::row::{Bound, Row};
use crate::harness::Completed;

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    /// Those that the runs had.
    clocks: Vec<Clock>,
    figures: Vec<Measured>,
}

#[derive(Serialize)]
struct Measured {
    row: &'static str,
    label: &'static str,
    target: Option<Bound>,
    /// One for each round.
    values: Vec<f64>,
    median: Option<f64>,
    met: Option<bool>,
    /// The stems of the results that the values come from.
    runs: Vec<String>,
}

impl Report {
    pub fn new(rows: &[Row]) -> Self {
        let figures = rows.iter().flat_map(|row| {
            row.figures.iter().map(|figure| Measured {
                row: row.name,
                label: figure.label,
                target: figure.target,
                values: Vec::new(),
                median: None,
                met: None,
                runs: Vec::new(),
            })
        });
        Self {
            format: FORMAT,
            clocks: Vec::new(),
            figures: figures.collect(),
        }
    }

    pub fn add(&mut self, row: &Row, runs: &[&Completed]) -> Result<()> {
        let measured = self.figures.iter_mut().filter(|m| m.row == row.name);
        for (measured, figure) in measured.zip(&row.figures) {
            measured.push((figure.value)(runs)?);
            measured
                .runs
                .extend(runs.iter().map(|run| run.stem.clone()));
        }
        for run in runs {
            if !self.clocks.contains(&run.summary.clock) {
                self.clocks.push(run.summary.clock);
            }
        }
        Ok(())
    }
}

impl Measured {
    fn push(&mut self, value: f64) {
        self.values.push(value);
        let sorted = self.sorted();
        let median = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
        self.median = Some(median);
        self.met = self.target.map(|target| target.admits(median));
    }

    fn sorted(&self) -> Vec<f64> {
        let mut values = self.values.clone();
        values.sort_by(f64::total_cmp);
        values
    }

    fn cells(&self) -> [String; 6] {
        let spread = match self.sorted()[..] {
            [least, .., most] => format!("{} to {}", rounded(least), rounded(most)),
            _ => String::new(),
        };
        let verdict = self.met.map(|met| if met { "met" } else { "MISSED" });
        [
            self.row.into(),
            self.label.into(),
            self.median.map_or("not measured".into(), rounded),
            spread,
            self.target.map_or(String::new(), |bound| bound.to_string()),
            verdict.unwrap_or_default().into(),
        ]
    }
}

fn rounded(value: f64) -> String {
    let decimals = if value.abs() < 100.0 { 2 } else { 0 };
    format!("{value:.decimals$}")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut table = Table::new();
        table.load_preset(presets::ASCII_MARKDOWN);
        table.set_header(["Row", "Figure", "Median", "Spread", "Target", "Verdict"]);
        table.add_rows(self.figures.iter().map(Measured::cells));
        writeln!(f, "{table}")?;
        if self.clocks.iter().any(|clock| clock.is_emulated()) {
            writeln!(f, "\nMeasured on an emulated processor.")?;
        } else if self.clocks.contains(&Clock::Nested) {
            writeln!(f, "\nMeasured on a host that is itself a virtual machine.")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::row::{Cost, Figure};
    use super::*;

    #[test]
    fn the_median_is_judged_and_the_spread_shown() {
        let row = Row {
            name: "touch",
            cost: Cost::Minutes,
            repeats: true,
            cases: Vec::new(),
            figures: vec![Figure::new("ratio", |_| Ok(0.0)).at_most(2.5)],
        };
        let measured = &mut Report::new(&[row]).figures[0];
        assert_eq!(
            measured.cells()[2..],
            ["not measured", "", "at most 2.5", ""]
        );
        measured.push(3.0);
        assert_eq!(measured.cells()[2..], ["3.00", "", "at most 2.5", "MISSED"]);
        measured.push(1.0);
        assert_eq!(
            measured.cells()[2..],
            ["2.00", "1.00 to 3.00", "at most 2.5", "met"]
        );
    }
}
