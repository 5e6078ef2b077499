//! What a paper found in each figure and table, and whether a set of runs agrees.

mod case_studies;
pub mod far_memory;
mod judgement;
pub mod policies;
mod speed;
mod validation;

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result};
use itertools::{Itertools, chain};
use maud::Markup;

use crate::figures::ReadTimes;
use crate::kernels::Kernels;
use crate::report;
use crate::run::NamedRun;
use crate::{Distribution, Figure, Input, Remarks, Run, Tabulation, Tail};
use far_memory::FarRun;
pub use judgement::{Judgement, verdicts};
use policies::{Policy, Trial};

/// A run that some finding rests on. Unless its name says otherwise, it has one core and a guest
/// of the size under study.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PaperRun {
    TimeLoop,
    TimeLoopOnHost,
    Touch,
    TouchOnHost,
    Memcached,
    MemcachedOnHost,
    MemcachedBusyHost,
    MemcachedHalfTheCores,
    MemcachedAllCores,
    Locality,
    LocalityOnHost,
    /// In a region that fits the caches and the TLB.
    SmallLocality,
    SmallLocalityOnHost,
    Redis,
    Matrix,
    Cg,
    /// memcached in a guest of twice the host's size.
    Compressed,
    Uncompressed,
    Slabs,
    FragmentedByRedis,
    FragmentedByMix,
    Reclaim,
    Reclaim4x,
    BootQuarterSize,
    Boot,
    BootAllCores,
    BootNoKtask,
    NoCompaction,
    /// The compactor's thread only spins.
    Spinning,
    Compaction,
    /// The same with the host's time left visible.
    Unhidden(&'static PaperRun),
    /// The same with proactive compaction off.
    Unproactive(&'static PaperRun),
    /// One of CBMM's.
    Trial(Trial),
    /// One of DiME's.
    Far(FarRun),
}

pub struct Finding {
    /// A short name, such as `fig3a` or `table2`.
    pub id: &'static str,
    pub title: &'static str,
    /// What the paper reports.
    pub paper: &'static str,
    /// When runs are taken to agree.
    pub rule: &'static str,
    judge: Judge,
}

/// Applies a finding's rule to the data, whether or not the data can be trusted.
#[derive(Clone, Copy)]
enum Judge {
    Runs {
        runs: &'static [PaperRun],
        /// Others in their place, on which the rule must fail. There may be none.
        control: &'static [PaperRun],
        rule: fn(&[&Run]) -> Result<Judgement>,
    },
    /// The rule judges those of these trials that completed. The usual ones follow, for its plots.
    Trials {
        /// Each policy, and whether memory is fragmented.
        kinds: &'static [(Policy, bool)],
        rule: fn(&[(Trial, &Run)]) -> Result<Judgement>,
    },
}

/// The findings of 0sim's paper, in its order.
pub const FINDINGS: [&Finding; 15] = [
    &validation::FIG_3A,
    &validation::FIG_3B,
    &validation::FIG_3C,
    &validation::FIG_4A,
    &validation::FIG_4B,
    &validation::FIG_4C,
    &speed::TABLE_2,
    &speed::UNCOMPRESSED,
    &speed::FIG_5,
    &case_studies::FIG_6A,
    &case_studies::FIG_6B,
    &case_studies::SLABS,
    &case_studies::TABLE_3,
    &case_studies::TABLE_4,
    &case_studies::FIG_7,
];

impl Finding {
    /// The runs that it rests on, and then its control's. `workloads` are for CBMM's findings.
    pub fn paper_runs(&self, workloads: &[&'static str]) -> Vec<PaperRun> {
        match self.judge {
            Judge::Runs { runs, control, .. } => chain(runs, control).copied().collect(),
            Judge::Trials { kinds, .. } => {
                Trial::each(workloads, kinds).map(PaperRun::Trial).collect()
            }
        }
    }

    pub fn judge(&self, all: &RunSet) -> Judgement {
        let judged = match self.judge {
            Judge::Runs {
                runs,
                control,
                rule,
            } => all.get(runs).and_then(|runs| {
                let mut judgement = rule(&runs)?;
                if !control.is_empty() {
                    judgement = judgement.controlled_by(all.get(control).and_then(|it| rule(&it)));
                }
                Ok(with_caveats(judgement, runs))
            }),
            Judge::Trials { kinds, rule } => {
                let with_run = |trial| Some((trial, all.0.get(&PaperRun::Trial(trial))?));
                let shown = chain(kinds, &policies::USUAL).copied().unique();
                let trials = Trial::each(&policies::WORKLOADS, &shown.collect_vec())
                    .filter_map(with_run)
                    .collect_vec();
                let judged = Trial::each(&policies::WORKLOADS, kinds).filter_map(with_run);
                let runs = judged.map(|(_, run)| run).collect();
                rule(&trials).map(|judgement| with_caveats(judgement, runs))
            }
        };
        judged.unwrap_or_else(Judgement::unmeasured)
    }
}

fn with_caveats(mut judgement: Judgement, runs: Vec<&Run>) -> Judgement {
    let marked = (runs.iter().filter(|run| !run.marks().is_empty())).collect_vec();
    let marks = marked.first().map(|first| {
        let (count, all, marks) = (marked.len(), runs.len(), first.marks().join("; "));
        format!("Marked runs: {count} of {all} ({marks}).")
    });
    let kernels = Kernels::of(runs).mark().map(|mark| format!("The {mark}."));
    judgement.is_marked = marks.is_some() || kernels.is_some();
    judgement.remarks.extend(chain(marks, kernels));
    judgement
}

/// The completed runs, by their place in the paper.
#[derive(Default)]
pub struct RunSet(pub HashMap<PaperRun, Run>);

impl RunSet {
    fn get(&self, keys: &[PaperRun]) -> Result<Vec<&Run>> {
        let run = |key| {
            (self.0.get(key)).with_context(|| format!("the run for {key:?} did not complete"))
        };
        keys.iter().map(run).collect()
    }
}

/// The rows have the paper's names, since all the runs may share one label.
fn table(table: Tabulation, runs: &[&Run]) -> Result<Markup> {
    let table = table.make(&labelled(runs, None), &mut Remarks::default())?;
    Ok(report::table(&table))
}

fn labelled(runs: &[&Run], label: Option<&str>) -> Vec<NamedRun> {
    let named = runs.iter().map(|run| NamedRun {
        label: label.map(String::from),
        ..NamedRun::of(run)
    });
    named.collect()
}

/// The same file of two runs, which are compared.
struct Pair([Input; 2]);

impl Pair {
    fn new(runs: &[&Run], labels: [&str; 2], extension: &str) -> Self {
        Self([0, 1].map(|at| runs[at].input(labels[at], extension)))
    }

    fn read(&self, read: ReadTimes) -> Result<[Distribution; 2]> {
        let [a, b] = (self.0.each_ref()).map(|input| read(input, &mut Remarks::default()));
        Ok([a?, b?])
    }

    fn draw(&self, figure: Figure, tail: Tail) -> Result<Markup> {
        Ok(report::figure(&figure.draw(&self.0, tail)?.0, ""))
    }
}

/// One time, and another that it is set against.
#[derive(Clone, Copy)]
struct Against(Time, Time);

impl Against {
    fn means([a, b]: &[Distribution; 2]) -> Self {
        Self(Time(a.mean_seconds()), Time(b.mean_seconds()))
    }

    fn at(quantile: f64, [a, b]: &[Distribution; 2]) -> Self {
        Self(Time(a.seconds_at(quantile)), Time(b.seconds_at(quantile)))
    }

    fn ratio(self) -> f64 {
        self.0.0 / self.1.0
    }

    fn is_within(self, factor: f64) -> bool {
        (1.0 / factor..=factor).contains(&self.ratio())
    }

    fn seconds_apart(self) -> f64 {
        (self.0.0 - self.1.0).abs()
    }
}

impl fmt::Display for Against {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.2}x: {} against {}", self.ratio(), self.0, self.1)
    }
}

/// Seconds, which print to three digits in a unit that suits them.
#[derive(Clone, Copy)]
struct Time(f64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (value, unit) = match self.0 {
            1.0.. => (self.0, "s"),
            1e-3.. => (self.0 * 1e3, "ms"),
            1e-6.. => (self.0 * 1e6, "µs"),
            _ => (self.0 * 1e9, "ns"),
        };
        let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
        write!(f, "{value:.decimals$} {unit}")
    }
}
