//! A benchmark's figures, as a table and as data.

use std::collections::BTreeSet;

use anyhow::Result;
use formats::summary::Clock;
use plotting::{Cell, Run, Table, statistics};
use serde::Serialize;

use super::row::{Bound, Row};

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
    /// Their reasons to distrust the timings.
    marks: BTreeSet<String>,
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
                marks: BTreeSet::new(),
            })
        });
        Self {
            format: FORMAT,
            clocks: Vec::new(),
            figures: figures.collect(),
        }
    }

    pub fn add(&mut self, row: &Row, runs: &[&Run]) -> Result<()> {
        let measured = self.figures.iter_mut().filter(|m| m.row == row.name);
        for (measured, figure) in measured.zip(&row.figures) {
            measured.push((figure.value)(runs)?);
            measured.runs.extend(runs.iter().map(|run| run.stem()));
            measured
                .marks
                .extend(runs.iter().flat_map(|run| run.marks()).cloned());
        }
        for run in runs {
            let clock = run.summary()?.clock;
            if !self.clocks.contains(&clock) {
                self.clocks.push(clock);
            }
        }
        Ok(())
    }

    pub fn table(&self) -> Table {
        Table {
            headings: Table::headings(["Row", "Figure", "Median", "Spread", "Target", "Verdict"]),
            rows: self.figures.iter().map(Measured::cells).collect(),
            caveat: self
                .clocks
                .iter()
                .find_map(|clock| clock.caveat())
                .map(String::from),
        }
    }
}

impl Measured {
    fn push(&mut self, value: f64) {
        self.values.push(value);
        let median = statistics::median(&self.values);
        self.median = Some(median);
        self.met = self.target.map(|target| target.admits(median));
    }

    fn cells(&self) -> Vec<Cell> {
        let extreme =
            |pick: fn(f64, f64) -> f64| Cell::rounded(self.values.iter().copied().reduce(pick));
        let spread = (self.values.len() > 1)
            .then(|| format!("{} to {}", extreme(f64::min), extreme(f64::max)));
        let verdict = self
            .met
            .map_or("", |met| if met { "met" } else { "MISSED" });
        let mark = if self.marks.is_empty() {
            ""
        } else {
            " (marked)"
        };
        vec![
            Cell::text(self.row),
            Cell::text(self.label),
            self.median
                .map_or(Cell::text("not measured"), Cell::rounded),
            spread.map_or(Cell::Empty, Cell::Text),
            self.target
                .map_or(Cell::Empty, |bound| Cell::text(bound.to_string())),
            Cell::text(format!("{verdict}{mark}").trim()),
        ]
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
        let line = |it: &Measured| {
            it.cells()[2..]
                .iter()
                .map(|cell| format!("{cell}|"))
                .collect::<String>()
        };
        assert_eq!(line(measured), "not measured||at most 2.5||");
        measured.push(3.0);
        assert_eq!(line(measured), "3.000||at most 2.5|MISSED|");
        measured.push(1.0);
        measured.marks.insert("a stall".into());
        assert_eq!(
            line(measured),
            "2.000|1.000 to 3.000|at most 2.5|met (marked)|"
        );
    }
}
