//! What a paper found in each figure and table, and whether a set of runs agrees.

mod case_studies;
pub mod policies;
mod validation;

use std::collections::HashMap;
use std::fmt;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use maud::Markup;

use crate::figures::ReadTimes;
use crate::kernels::Kernels;
use crate::report;
use crate::run::NamedRun;
use crate::{Distribution, Figure, Input, Remarks, Run, Tabulation, Tail};
use policies::Trial;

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
    Redis,
    Matrix,
    Cg,
    FragmentedByRedis,
    FragmentedByMix,
    Reclaim,
    Reclaim4x,
    BootQuarterSize,
    Boot,
    BootAllCores,
    BootNoKtask,
    NoCompaction,
    Compaction,
    /// One of CBMM's.
    Trial(Trial),
}

pub struct Finding {
    /// A short name, such as `fig3a` or `table2`.
    pub id: &'static str,
    pub title: &'static str,
    /// What the paper reports.
    pub paper: &'static str,
    /// When runs are taken to agree.
    pub rule: &'static str,
    /// The runs that the finding rests on. CBMM's findings list none, and take every trial.
    pub paper_runs: &'static [PaperRun],
    judge: Judge,
}

/// Applies a finding's rule to the data, whether or not the data can be trusted.
enum Judge {
    /// Takes the runs of `paper_runs`, in that order.
    Runs(fn(&[&Run]) -> Result<Judgement>),
    /// Takes the trials that completed, in the paper's order.
    Trials(fn(&[(Trial, &Run)]) -> Result<Judgement>),
}

/// The findings of 0sim's paper, in its order.
pub const FINDINGS: [&Finding; 12] = [
    &validation::FIG_3A,
    &validation::FIG_3B,
    &validation::FIG_3C,
    &validation::FIG_4A,
    &validation::FIG_4B,
    &validation::FIG_4C,
    &validation::TABLE_2,
    &validation::FIG_5,
    &case_studies::FIG_6,
    &case_studies::TABLE_3,
    &case_studies::TABLE_4,
    &case_studies::FIG_7,
];

#[derive(derive_new::new)]
pub struct Judgement {
    /// `None` if the runs cannot tell.
    #[new(into)]
    pub holds: Option<bool>,
    /// What our runs show, in sentences.
    pub ours: String,
    /// Whether the verdict rests on a marked run, or on runs whose kernels should agree and do not.
    #[new(default)]
    pub is_marked: bool,
    #[new(into)]
    pub(crate) attachments: Vec<Markup>,
}

impl Finding {
    pub fn judge(&self, RunSet(all): &RunSet) -> Judgement {
        let runs: Vec<&Run>;
        let judged = match self.judge {
            Judge::Runs(judge) => {
                let keys = self.paper_runs.iter();
                runs = keys.clone().flat_map(|key| all.get(key)).collect();
                match keys.clone().find(|key| !all.contains_key(key)) {
                    Some(key) => Err(anyhow!("the run for {key:?} did not complete")),
                    None => judge(&runs),
                }
            }
            Judge::Trials(judge) => {
                let trials = policies::WORKLOADS.into_iter().flat_map(Trial::all);
                let with_run = |trial| Some((trial, all.get(&PaperRun::Trial(trial))?));
                let trials = trials.filter_map(with_run).collect_vec();
                runs = trials.iter().map(|&(_, run)| run).collect();
                judge(&trials)
            }
        };
        let mut judgement = judged
            .unwrap_or_else(|error| Judgement::new(None, format!("Not measured: {error:#}."), []));
        let ours = &mut judgement.ours;
        let mut summaries = runs.iter().filter_map(|run| run.summary.as_ref());
        if summaries.any(|summary| (1..=summary.host_bytes).contains(&summary.guest_bytes)) {
            *ours += " A guest here fits in its host, which then has little to hide.";
        }
        let marked = (runs.iter().filter(|run| !run.marks().is_empty())).collect_vec();
        if let Some(first) = marked.first() {
            let (name, marks) = (first.name(), first.marks().join("; "));
            let (count, all) = (marked.len(), runs.len());
            *ours += &format!(" Marked runs: {count} of {all}, such as {name} ({marks}).");
            judgement.is_marked = true;
        }
        if let Some(mark) = Kernels::of(runs).mark() {
            *ours += &format!(" The {mark}.");
            judgement.is_marked = true;
        }
        judgement
    }
}

impl Judgement {
    /// Withholds the verdict unless the runs met one of the paper's conditions. The first that they missed is named.
    fn provided(mut self, is_met: bool, shortfall: impl fmt::Display) -> Self {
        if !is_met && self.holds.take().is_some() {
            self.ours += &format!(" That does not test the finding, because {shortfall}.");
        }
        self
    }

    pub fn verdict(&self) -> &'static str {
        match (self.holds, self.is_marked) {
            (Some(true), false) => "holds",
            (Some(true), true) => "holds, on marked runs",
            (Some(false), false) => "does not hold",
            (Some(false), true) => "does not hold, on marked runs",
            (None, _) => "not tested",
        }
    }
}

/// The completed runs, by their place in the paper.
#[derive(Default)]
pub struct RunSet(pub HashMap<PaperRun, Run>);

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

    /// For each quantile, the times of the two runs.
    fn at<const N: usize>(&self, read: ReadTimes, quantiles: [f64; N]) -> Result<[[Time; 2]; N]> {
        let [a, b] = (self.0.each_ref()).map(|input| read(input, &mut Remarks::default()));
        let both: [Distribution; 2] = [a?, b?];
        Ok(quantiles.map(|quantile| both.each_ref().map(|it| Time(it.seconds_at(quantile)))))
    }

    fn draw(&self, figure: Figure, tail: Tail) -> Result<Markup> {
        Ok(report::figure(&figure.draw(&self.0, tail)?.0, ""))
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
