//! What a benchmark is made of: runs, and figures that are computed from them.

use std::fmt;

use anyhow::{Context, Result};
use formats::Size;
use formats::size::{GIB, MIB};
use plotting::Run;
use serde::Serialize;

use crate::exp::Experiment;
use crate::exp::exp00000::{Fill, Filler};
use crate::lab::Shape;
use crate::spec::{Options, RunSpec};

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

/// One run, and the lab that it was sized for.
#[derive(Clone)]
pub struct Case {
    pub lab: Shape,
    pub spec: RunSpec,
}

/// Makes the cases for one lab, or for a given host in its place.
#[derive(Clone)]
pub struct Setting {
    pub lab: Shape,
    /// The memory of the given host, if there is one.
    pub host_bytes: Option<u64>,
    pub options: Options,
}

pub struct Figure {
    pub label: &'static str,
    pub target: Option<Bound>,
    /// Is given the row's runs, in the order of its cases.
    pub value: fn(&[&Run]) -> Result<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
    /// Either side of zero.
    Within(f64),
}

impl Setting {
    pub fn in_lab(&self, memory: Size) -> Self {
        let lab = Shape { memory, ..self.lab };
        Self {
            lab,
            ..self.clone()
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut setting = self.clone();
        change(&mut setting.options);
        setting
    }

    /// A size that is as large beside the given host as `size` is beside the lab.
    pub fn size(&self, size: Size) -> Size {
        let lab_mib = self.lab.memory.bytes() / MIB;
        // A host reports a little less memory than it was built with.
        let host_mib = self
            .host_bytes
            .map_or(lab_mib, |bytes| (bytes / MIB).next_multiple_of(512));
        Size::mib(size.bytes() / MIB * host_mib / lab_mib)
    }

    /// Fills `size` of a guest, or all that it has.
    pub fn fill(&self, vm_size: Size, cores: u32, filler: Filler, size: Option<Size>) -> Fill {
        let size = size.map(|size| self.size(size));
        Fill {
            size,
            ..Fill::new(self.size(vm_size), cores, filler)
        }
    }

    pub fn case(&self, experiment: &impl Experiment) -> Result<Case> {
        Ok(Case {
            lab: self.lab,
            spec: experiment.spec(&self.options)?,
        })
    }
}

impl PartialEq for Case {
    fn eq(&self, other: &Self) -> bool {
        (self.lab, &self.spec.params) == (other.lab, &other.spec.params)
    }
}

impl Figure {
    pub fn new(label: &'static str, value: fn(&[&Run]) -> Result<f64>) -> Self {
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

/// Each case once, with the most repeats that any row wants of it. Those of one lab are together,
/// since changing labs takes a reboot.
pub fn distinct_cases(rows: &[Row], repeats: u16) -> Vec<(&Case, u16)> {
    let mut cases: Vec<(&Case, u16)> = Vec::new();
    for row in rows {
        let repeats = if row.repeats { repeats } else { 1 };
        for case in &row.cases {
            if let Some((_, most)) = cases.iter_mut().find(|(other, _)| *other == case) {
                *most = repeats.max(*most);
            } else {
                let last_alike = cases.iter().rposition(|(other, _)| other.lab == case.lab);
                cases.insert(
                    last_alike.map_or(cases.len(), |index| index + 1),
                    (case, repeats),
                );
            }
        }
    }
    cases
}

/// A number that the workload reported.
pub fn fact(run: &Run, name: &str) -> Result<f64> {
    run.fact(name)
        .with_context(|| format!("the run {} reports no {name}", run.stem()))
}

pub fn filled_gib(run: &Run) -> Result<f64> {
    Ok(fact(run, "filled_bytes")? / GIB as f64)
}

pub fn seconds_per_gib(run: &Run) -> Result<f64> {
    Ok(run.summary()?.wall_seconds / filled_gib(run)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_grow_with_a_given_host() {
        let terabyte = |host_mib: Option<u64>| {
            let (lab, options) = Default::default();
            let host_bytes = host_mib.map(|mib| mib * MIB);
            Setting {
                lab,
                host_bytes,
                options,
            }
            .size(Size::gib(1024))
            .to_string()
        };
        assert_eq!(
            [None, Some(1990), Some(15_900)].map(terabyte),
            ["1T", "1T", "8T"]
        );
    }
}
