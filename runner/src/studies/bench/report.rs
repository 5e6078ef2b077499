//! A benchmark's figures, as a table and as data.

use std::collections::BTreeSet;

use anyhow::Result;
use formats::summary::Clock;
use itertools::Itertools;
use itertools::MinMaxResult::MinMax;
use plotting::{Cell, Run, Table, statistics};
use serde::Serialize;

use super::row::{Benchmark, Bound, Measure};

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    /// Those that the runs had.
    clocks: Vec<Clock>,
    figures: Vec<Reading>,
}

#[derive(Serialize)]
struct Reading {
    row: String,
    label: &'static str,
    target: Option<Bound>,
    /// One for each round.
    values: Vec<f64>,
    median: Option<f64>,
    met: Option<bool>,
    /// The stems of the results that the values come from.
    runs: Vec<String>,
    /// The reasons to distrust their timings, but for those of controls.
    marks: BTreeSet<String>,
}

impl Report {
    pub fn new() -> Self {
        Self {
            format: FORMAT,
            clocks: Vec::new(),
            figures: Vec::new(),
        }
    }

    /// Each of the `rounds` has a run for each of the row's cases.
    pub fn add(&mut self, row: &Benchmark, rounds: &[Vec<&Run>]) -> Result<()> {
        let runs = rounds.concat();
        let subjects = rounds.iter().flat_map(|runs| runs.iter().enumerate());
        let subjects = subjects.filter(|(case, _)| !row.controls.contains(case));
        let marks = plotting::marks(subjects.map(|(_, &run)| run));
        for measure in &row.measures {
            let values = rounds.iter().map(|runs| (measure.formula)(runs));
            let reading = Reading::new(&row.name, measure, values.try_collect()?, &runs);
            let marks = marks.clone();
            self.figures.push(Reading { marks, ..reading });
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
        let caveat = self.clocks.iter().find_map(|clock| clock.caveat());
        Table {
            headings: Table::headings(["Row", "Figure", "Median", "Spread", "Target", "Verdict"]),
            rows: self.figures.iter().map(Reading::cells).collect(),
            caveat: caveat.map(String::from),
        }
    }
}

impl Reading {
    fn new(row: &str, measure: &Measure, values: Vec<f64>, runs: &[&Run]) -> Self {
        let median = (!values.is_empty()).then(|| statistics::median(&values));
        Self {
            row: row.into(),
            label: measure.label,
            target: measure.target,
            values,
            median,
            met: measure.target.zip(median).map(|(to, it)| to.admits(it)),
            runs: runs.iter().map(|run| run.stem()).collect(),
            marks: BTreeSet::new(),
        }
    }

    fn cells(&self) -> Vec<Cell> {
        let spread = match self.values.iter().copied().minmax() {
            MinMax(least, most) => Some([least, most].map(Cell::rounded).iter().join(" to ")),
            _ => None,
        };
        let verdict = self.met.map(|met| if met { "met" } else { "MISSED" });
        let mark = (!self.marks.is_empty()).then_some("(marked)");
        vec![
            Cell::text(&self.row),
            Cell::text(self.label),
            (self.median).map_or(Cell::text("not measured"), Cell::rounded),
            spread.map_or(Cell::Empty, Cell::Text),
            (self.target).map_or(Cell::Empty, |bound| Cell::text(bound.to_string())),
            Cell::text(verdict.into_iter().chain(mark).join(" ")),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_judged_and_the_spread_shown() {
        let measure = Measure {
            label: "ratio",
            target: Some(Bound::AtMost(2.5)),
            formula: Box::new(|_| Ok(0.0)),
        };
        let line = |values: &[f64], mark: Option<&str>| {
            let mut reading = Reading::new("touch", &measure, values.into(), &[]);
            reading.marks.extend(mark.map(String::from));
            reading.cells()[2..].iter().join("|")
        };
        assert_eq!(line(&[], None), "not measured||at most 2.5|");
        assert_eq!(line(&[3.0], None), "3.000||at most 2.5|MISSED");
        assert_eq!(
            line(&[3.0, 1.0], Some("a stall")),
            "2.000|1.000 to 3.000|at most 2.5|met (marked)"
        );
    }
}
