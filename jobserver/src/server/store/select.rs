//! From the ids that a user types to jobs, rows and counts.

use anyhow::{Context, Result};
use itertools::Itertools;
use strum::VariantArray;

use super::Store;
use crate::job::{Id, JobRecord, State};
use crate::protocol::{Group, Kind, Ref, Selection, Tally};

/// The id of the row that a job folds into, spelled as its index spells it.
const ROW: &str = "coalesce(tag, matrix, id)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Job(Id),
    Group(Kind, Id),
}

impl Target {
    /// A condition on jobs, and its parameter.
    fn condition(self) -> (String, [Id; 1]) {
        match self {
            Self::Job(id) => ("id = ?".into(), [id]),
            Self::Group(Kind::Matrix, id) => ("matrix = ?".into(), [id]),
            Self::Group(Kind::Tag, id) => (format!("{ROW} = ?"), [id]),
        }
    }
}

impl Store {
    fn number(&self, target: Ref) -> Result<Id> {
        match target {
            Ref::Id(id) => Ok(id),
            Ref::Last => (self.value::<Option<Id>>("SELECT max(id) FROM jobs", [])?)
                .context("No such job: there are none yet"),
        }
    }

    /// Resolves each target once, in the order given.
    pub fn resolve_all(&self, targets: &[Ref]) -> Result<Vec<Target>> {
        let ids: Vec<_> = targets.iter().map(|&it| self.number(it)).try_collect()?;
        let resolve = |id| match self.target(id)? {
            Target::Job(id) => self.job(id).map(|_| Target::Job(id)),
            group => Ok(group),
        };
        ids.into_iter().unique().map(resolve).collect()
    }

    pub fn jobs_of(&self, target: Target) -> Result<Vec<JobRecord>> {
        let (condition, id) = target.condition();
        self.jobs_where(&condition, id).map(in_order)
    }

    fn running_jobs(&self) -> Result<Vec<JobRecord>> {
        let mut jobs = self.jobs_where("id IN (SELECT job FROM attempts)", [])?;
        jobs.retain(|job| job.state != State::Submitted);
        Ok(jobs)
    }

    fn floor(&self, selection: &Selection) -> Result<Option<Id>> {
        let numbers = selection.after.iter().map(|&target| self.number(target));
        numbers.process_results(|numbers| numbers.max())
    }

    /// The selected jobs, in the order of their ids.
    pub fn select(&self, selection: &Selection) -> Result<Vec<JobRecord>> {
        let mut jobs = Vec::new();
        if let Some(floor) = self.floor(selection)? {
            jobs = self.jobs_where("id >= ?", [floor])?;
        }
        for target in self.resolve_all(&selection.ids)? {
            jobs.extend(self.jobs_of(target)?);
        }
        if selection.running {
            jobs.extend(self.running_jobs()?);
        }
        Ok(in_order(jobs))
    }

    /// The rows of `j job ls`. A job that is asked for by itself is not folded.
    pub fn rows(&self, selection: &Selection, most: u32) -> Result<(Vec<JobRecord>, Vec<Group>)> {
        let mut targets = self.resolve_all(&selection.ids)?;
        let floor = self.floor(selection)?;
        if floor.is_some() || (targets.is_empty() && !selection.running) {
            let sql =
                format!("SELECT DISTINCT {ROW} FROM jobs WHERE +id >= ? ORDER BY 1 DESC LIMIT +?");
            for id in self.column(&sql, (floor.unwrap_or(0), most))? {
                targets.push(self.target(id)?);
            }
        }

        let (mut jobs, mut groups) = (Vec::new(), Vec::new());
        for target in targets {
            let (condition, parameter) = target.condition();
            // A forgotten group has no row, while its last members are ending.
            let first = self.jobs_where(&format!("{condition} LIMIT 1"), parameter)?;
            let first = first.into_iter().next();
            match target {
                Target::Job(_) => jobs.extend(first),
                Target::Group(kind, id) => groups.push(Group {
                    id,
                    kind,
                    tally: self.count(&condition, parameter)?,
                    first,
                }),
            }
        }
        if selection.running {
            jobs.extend(self.running_jobs()?);
        }
        Ok((in_order(jobs), groups))
    }

    /// Counts the jobs of `targets`, or all jobs if there are no targets.
    pub fn tally(&self, targets: &[Ref]) -> Result<Tally> {
        if targets.is_empty() {
            return self.count("successor IS NULL", []);
        }
        let mut tally = Tally::new();
        for target in self.resolve_all(targets)? {
            let (condition, id) = target.condition();
            let condition = match target {
                Target::Group(..) => condition,
                Target::Job(_) => "id IN (WITH RECURSIVE line(member) AS (VALUES (?) UNION
                    SELECT successor FROM jobs JOIN line ON id = member) SELECT member FROM line)"
                    .into(),
            };
            // A job whose successor has been forgotten stands for itself again.
            let is_latest = "NOT EXISTS (SELECT 1 FROM jobs later WHERE later.id = jobs.successor)";
            for (state, count) in self.count(&format!("{condition} AND {is_latest}"), id)? {
                *tally.entry(state).or_default() += count;
            }
        }
        Ok(tally)
    }

    fn count(&self, condition: &str, params: impl rusqlite::Params) -> Result<Tally> {
        let count = |&state| format!("count(*) FILTER (WHERE state = {})", state as i64);
        let counts = State::VARIANTS.iter().map(count).join(", ");
        let sql = format!("SELECT {counts} FROM jobs WHERE {condition}");
        let mut statement = self.db.prepare_cached(&sql)?;
        let tally = statement.query_row(params, |row| {
            let count = |&state| Ok((state, row.get(state as usize)?));
            let counts = State::VARIANTS.iter().map(count);
            counts.filter_ok(|&(_, count)| count > 0).collect()
        });
        Ok(tally?)
    }
}

fn in_order(mut jobs: Vec<JobRecord>) -> Vec<JobRecord> {
    jobs.sort_by_key(|job| job.id);
    jobs.dedup_by_key(|job| job.id);
    jobs
}
