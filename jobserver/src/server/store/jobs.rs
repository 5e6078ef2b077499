//! Jobs, their specs and groups, and the queue.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Params, params};
use strum::VariantArray;

use super::{Store, Target};
use crate::job::{Id, JobRecord, Spec, State};
use crate::protocol::Kind;
use crate::time::Millis;

/// These conditions are spelled as the indexes spell them.
const QUEUED: &str = "state = 0 AND machine IS NULL";
const PINNED: &str = "state = 0 AND machine IS NOT NULL";

impl FromSql for State {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let number = value.as_i64()?;
        let state = Self::VARIANTS.iter().find(|&&state| state as i64 == number);
        state.copied().ok_or(FromSqlError::OutOfRange(number))
    }
}

impl Store {
    pub fn save(&self, job: &JobRecord) -> Result<()> {
        self.execute(
            "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                job.id,
                job.spec,
                job.point,
                job.class,
                job.state as i64,
                job.matrix,
                job.tag,
                job.machine,
                job.timeout,
                job.started,
                job.ended,
                job.log,
                job.results,
                job.error,
                job.successor,
                job.login,
                job.failures,
                job.not_before,
            ],
        )
    }

    pub(super) fn jobs_where(&self, clauses: &str, params: impl Params) -> Result<Vec<JobRecord>> {
        let sql = format!("SELECT * FROM jobs WHERE {clauses}");
        self.query(&sql, params, |row| {
            Ok(JobRecord {
                id: row.get(0)?,
                spec: row.get(1)?,
                point: row.get(2)?,
                class: row.get(3)?,
                state: row.get(4)?,
                matrix: row.get(5)?,
                tag: row.get(6)?,
                machine: row.get(7)?,
                timeout: row.get(8)?,
                started: row.get(9)?,
                ended: row.get(10)?,
                log: row.get(11)?,
                results: row.get(12)?,
                error: row.get(13)?,
                successor: row.get(14)?,
                login: row.get(15)?,
                failures: row.get(16)?,
                not_before: row.get(17)?,
            })
        })
    }

    pub fn job(&self, id: Id) -> Result<JobRecord> {
        let job = self.jobs_where("id = ?", [id])?.pop();
        job.with_context(|| format!("No such job: {id}"))
    }

    pub fn forget(&self, id: Id) -> Result<()> {
        self.execute("DELETE FROM jobs WHERE id = ?", [id])
    }

    /// The first jobs of a class that may start now.
    pub fn ready_jobs(&self, class: &str, now: Millis, most: usize) -> Result<Vec<JobRecord>> {
        let clauses = format!("{QUEUED} AND class = ? AND not_before <= ? ORDER BY id LIMIT +?");
        self.jobs_where(&clauses, params![class, now, i64::try_from(most)?])
    }

    /// When the next of a class's delayed jobs may start.
    pub fn next_ready(&self, class: &str, now: Millis) -> Result<Option<Millis>> {
        let sql = format!(
            "SELECT min(not_before) FROM jobs WHERE {QUEUED} AND class = ? AND not_before > ?"
        );
        self.value(&sql, params![class, now])
    }

    /// The jobs that wait for one particular machine.
    pub fn pinned_jobs(&self) -> Result<Vec<JobRecord>> {
        self.jobs_where(&format!("{PINNED} ORDER BY id"), [])
    }

    pub fn waiting_classes(&self) -> Result<Vec<String>> {
        // One look-up a class, however long its queue.
        let next = format!("SELECT min(class) FROM jobs WHERE {QUEUED} AND class > ?");
        let mut classes = Vec::<String>::new();
        while let Some(class) = self.value(&next, [classes.last().map_or("", String::as_str)])? {
            classes.push(class);
        }
        Ok(classes)
    }

    pub fn put_spec(&self, id: Id, spec: &Spec) -> Result<()> {
        let json = serde_json::to_string(spec)?;
        self.execute("INSERT INTO specs VALUES (?, ?)", params![id, json])
    }

    pub fn spec(&self, id: Id) -> Result<Arc<Spec>> {
        let mut last = self.last_spec.borrow_mut();
        if let Some((_, spec)) = last.as_ref().filter(|(known, _)| *known == id) {
            return Ok(Arc::clone(spec));
        }
        let json: String = self.value("SELECT json FROM specs WHERE id = ?", [id])?;
        let (_, spec) = last.insert((id, Arc::new(serde_json::from_str(&json)?)));
        Ok(Arc::clone(spec))
    }

    pub fn forget_unused_specs(&self) -> Result<()> {
        let sql = "DELETE FROM specs WHERE id NOT IN (SELECT spec FROM jobs)";
        self.execute(sql, [])
    }

    pub fn new_group(&self, kind: Kind) -> Result<Id> {
        let id = self.draw_ids(1)?.start;
        let sql = "INSERT INTO groups VALUES (?, ?)";
        self.execute(sql, (id, kind == Kind::Matrix)).map(|()| id)
    }

    /// What an id stands for, if it stands for anything.
    pub(super) fn target(&self, id: Id) -> Result<Target> {
        let is_matrix = self.column("SELECT is_matrix FROM groups WHERE id = ?", [id])?;
        Ok(match is_matrix[..] {
            [true] => Target::Group(Kind::Matrix, id),
            [false] => Target::Group(Kind::Tag, id),
            _ => Target::Job(id),
        })
    }

    pub fn require_group(&self, kind: Kind, id: Id) -> Result<()> {
        let is_found = self.target(id)? == Target::Group(kind, id);
        ensure!(is_found, "No such {kind}: {id}");
        Ok(())
    }

    pub fn forget_group(&self, id: Id) -> Result<()> {
        self.execute("DELETE FROM groups WHERE id = ?", [id])
    }
}
