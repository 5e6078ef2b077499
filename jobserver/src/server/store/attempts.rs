//! The jobs that are under way, and their reservations.

use anyhow::Result;
use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};

use super::Store;
use crate::job::{Id, JobRecord, State};
use crate::machine;
use crate::server::attempt::{Attempt, Step};

impl Store {
    /// Fails if the job or the machine has an attempt already.
    pub fn reserve(&self, attempt: &Attempt, machine: Option<&str>) -> Result<()> {
        let (machine, json) = (machine.map(machine::key), serde_json::to_string(attempt)?);
        let sql = "INSERT INTO attempts (job, machine, json) VALUES (?, ?, ?)";
        self.execute(sql, params![attempt.job, machine, json])
    }

    pub fn save_attempt(&self, attempt: &Attempt) -> Result<()> {
        let sql = "UPDATE attempts SET json = ? WHERE id = ?";
        self.execute(sql, params![serde_json::to_string(attempt)?, attempt.id])
    }

    /// Saves the attempt under a new id, and keeps its reservation.
    pub fn next_step(&self, attempt: &Attempt) -> Result<()> {
        let sql = "REPLACE INTO attempts (job, machine, json)
            SELECT job, machine, ? FROM attempts WHERE id = ?";
        self.execute(sql, params![serde_json::to_string(attempt)?, attempt.id])
    }

    pub fn release(&self, attempt: &Attempt) -> Result<()> {
        self.execute("DELETE FROM attempts WHERE id = ?", [attempt.id])
    }

    /// Puts a job whose step has been withdrawn back in the queue.
    pub fn requeue(&self, attempt: &Attempt, job: JobRecord, state: State) -> Result<()> {
        if attempt.step != (Step::Run { command: 0 }) {
            return self.next_step(attempt);
        }
        self.release(attempt)?;
        self.save(&JobRecord {
            state,
            failures: job.failures,
            ..job.again(job.id, &*self.spec(job.spec)?)
        })
    }

    pub fn attempts(&self) -> Result<Vec<Attempt>> {
        self.query("SELECT id, json FROM attempts ORDER BY id", [], attempt)
    }

    pub fn attempt_of(&self, job: Id) -> Result<Option<Attempt>> {
        let sql = "SELECT id, json FROM attempts WHERE job = ?";
        Ok(self.query::<_, Vec<_>>(sql, [job], attempt)?.pop())
    }

    pub fn jobs_under_way(&self) -> Result<Vec<Id>> {
        self.column("SELECT job FROM attempts", [])
    }

    pub fn count_under_way(&self, class: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM attempts CROSS JOIN jobs ON jobs.id = job WHERE class = ?";
        Ok(self.value::<u32>(sql, [class])? as usize)
    }
}

fn attempt(row: &Row) -> rusqlite::Result<Attempt> {
    let json: String = row.get("json")?;
    let saved = serde_json::from_str(&json).map_err(FromSqlError::other)?;
    Ok(Attempt {
        id: row.get("id")?,
        ..saved
    })
}
