//! What a benchmark is made of: runs, and figures that are computed from them.

use std::fmt;

use anyhow::{Context, Result};
use formats::Size;
use formats::size::GIB;
use serde::Serialize;

use crate::harness::Completed;
use crate::lab::Shape;

pub struct Row {
    pub name: &'static str,
    pub cost: Cost,
    /// Whether its figures are times, which vary from run to run.
    pub repeats: bool,
    pub cases: Vec<Case>,
    pub figures: Vec<Figure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    Minutes,
    /// Left to `--full`.
    Large,
}

/// One run: an experiment's command line without its host and user, and the lab for it.
#[derive(Clone, PartialEq, Eq)]
pub struct Case {
    pub lab: Shape,
    /// Words that end in `G` or `T` after a number are sizes, which grow with a given host.
    pub line: String,
}

pub struct Figure {
    pub label: &'static str,
    pub target: Option<Bound>,
    /// Is given the row's runs, in the order of its cases.
    pub value: fn(&[&Completed]) -> Result<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
    /// Either side of zero.
    Within(f64),
}

impl Case {
    /// In a lab with this many GiB.
    pub fn new(lab_gib: u64, line: impl Into<String>) -> Self {
        let lab = Shape {
            memory: Size::gib(lab_gib),
            ..Shape::default()
        };
        let line = line.into();
        Self { lab, line }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in a lab with {}", self.line, self.lab)
    }
}

impl Figure {
    pub fn new(label: &'static str, value: fn(&[&Completed]) -> Result<f64>) -> Self {
        let target = None;
        Self {
            label,
            target,
            value,
        }
    }

    pub fn at_most(self, limit: f64) -> Self {
        let target = Some(Bound::AtMost(limit));
        Self { target, ..self }
    }

    pub fn within(self, limit: f64) -> Self {
        let target = Some(Bound::Within(limit));
        Self { target, ..self }
    }

    pub fn at_least(self, limit: f64) -> Self {
        let target = Some(Bound::AtLeast(limit));
        Self { target, ..self }
    }
}

impl Bound {
    pub fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::AtLeast(limit) => value >= limit,
            Self::Within(limit) => value.abs() <= limit,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(f, "at most {limit}"),
            Self::AtLeast(limit) => write!(f, "at least {limit}"),
            Self::Within(limit) => write!(f, "within {limit}"),
        }
    }
}

/// Each case once, those of one lab together, since changing labs takes a reboot.
pub fn distinct_cases<'a>(rows: &[&'a Row]) -> Vec<&'a Case> {
    let mut cases: Vec<&Case> = Vec::new();
    for case in rows.iter().flat_map(|row| &row.cases) {
        if !cases.contains(&case) {
            let last_alike = cases.iter().rposition(|other| other.lab == case.lab);
            cases.insert(last_alike.map_or(cases.len(), |index| index + 1), case);
        }
    }
    cases
}

/// A number that the workload reported.
pub fn fact(run: &Completed, name: &str) -> Result<f64> {
    let value = run.summary.workload.get(name).and_then(|v| v.as_f64());
    value.with_context(|| format!("the run {} reports no {name}", run.stem))
}

pub fn filled_gib(run: &Completed) -> Result<f64> {
    Ok(fact(run, "filled_bytes")? / GIB as f64)
}

pub fn seconds_per_gib(run: &Completed) -> Result<f64> {
    Ok(run.summary.wall_seconds / filled_gib(run)?)
}
