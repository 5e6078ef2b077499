//! What a paper found in each figure and table, and whether a set of runs agrees.

mod case_studies;
pub mod policies;
mod validation;

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::report::Attachment;
use crate::run::Named;
use crate::{Figure, Input, Remarks, Run, Tabulation, Tail};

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
    Trial(policies::Trial),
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
    judge: fn(&RunSet) -> Result<Evidence>,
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

pub struct Judgement {
    /// `None` if the runs cannot tell.
    pub holds: Option<bool>,
    /// What our runs show, in sentences.
    pub ours: String,
    /// Whether the verdict rests on a marked run.
    pub is_marked: bool,
    pub(crate) attachments: Vec<Attachment>,
}

/// What a finding's rule makes of the data, whether or not the data can be trusted.
struct Evidence {
    holds: Option<bool>,
    ours: String,
    attachments: Vec<Attachment>,
}

impl Finding {
    pub fn judge(&self, run_set: &RunSet) -> Judgement {
        let evidence = (self.judge)(run_set).unwrap_or_else(|error| Evidence {
            holds: None,
            ours: format!("Not measured: {error:#}."),
            attachments: Vec::new(),
        });
        let Evidence {
            holds,
            mut ours,
            attachments,
        } = evidence;
        let mut runs: Vec<_> = match self.paper_runs {
            [] => run_set.trials().map(|(_, run)| run).collect(),
            wanted => wanted.iter().filter_map(|key| run_set.0.get(key)).collect(),
        };
        let mut summaries = runs.iter().filter_map(|run| run.summary.as_ref());
        if summaries.any(|summary| (1..=summary.host_bytes).contains(&summary.guest_bytes)) {
            ours += " A guest here fits in its host, which then has little to hide.";
        }
        let count = runs.len();
        runs.retain(|run| !run.marks().is_empty());
        if let Some(first) = runs.first() {
            let (marked, name, marks) = (runs.len(), first.name(), first.marks().join("; "));
            ours += &format!(" Marked runs: {marked} of {count}, such as {name} ({marks}).");
        }
        Judgement {
            holds,
            ours,
            is_marked: !runs.is_empty(),
            attachments,
        }
    }
}

impl Judgement {
    pub fn verdict(&self) -> &'static str {
        match (self.holds, self.is_marked) {
            (Some(true), false) => "holds",
            (Some(true), true) => "holds, on marked runs",
            (Some(false), false) => "does not hold",
            (Some(false), true) => "does not hold, on marked runs",
            (None, _) => "undecided",
        }
    }
}

/// The completed runs, by their place in the paper.
#[derive(Default)]
pub struct RunSet(pub HashMap<PaperRun, Run>);

impl RunSet {
    /// The runs of CBMM's trials, in the paper's order.
    fn trials(&self) -> impl Iterator<Item = (policies::Trial, &Run)> {
        let trials = policies::WORKLOADS
            .into_iter()
            .flat_map(policies::Trial::all);
        trials.filter_map(|trial| Some((trial, self.0.get(&PaperRun::Trial(trial))?)))
    }

    fn run(&self, paper_run: PaperRun) -> Result<&Run> {
        (self.0.get(&paper_run))
            .with_context(|| format!("the run for {paper_run:?} did not complete"))
    }

    fn input(&self, paper_run: PaperRun, label: &str, extension: &str) -> Result<Input> {
        Ok(self.run(paper_run)?.input(label, extension))
    }

    /// The rows have the paper's names, since all the runs may share one label.
    fn table(&self, table: Tabulation, paper_runs: &[PaperRun]) -> Result<Attachment> {
        let unlabelled = |run| Named {
            label: None,
            ..Named::of(run)
        };
        let runs = paper_runs
            .iter()
            .map(|&paper_run| self.run(paper_run).map(unlabelled));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        Ok(Attachment::Table(
            table.make(&runs, &mut Remarks::default())?,
        ))
    }
}

fn figure(figure: Figure, inputs: &[Input], tail: Tail) -> Result<Attachment> {
    Attachment::chart(figure.draw(inputs, tail)?.0, "")
}

/// Prints a time to three digits, in a unit that suits it.
fn time(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        1e-6.. => (seconds * 1e6, "µs"),
        _ => (seconds * 1e9, "ns"),
    };
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$} {unit}")
}
