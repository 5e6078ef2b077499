//! The jobs that are under way, and their reservations.

use anyhow::Result;
use rusqlite::{Params, params};

use super::Store;
use crate::job::{Id, Job, State};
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
    pub fn requeue(&self, attempt: &Attempt, job: Job, state: State) -> Result<()> {
        if attempt.step != (Step::Run { command: 0 }) {
            return self.next_step(attempt);
        }
        self.release(attempt)?;
        self.save(&Job {
            state,
            failures: job.failures,
            ..job.again(job.id, &*self.spec(job.spec)?)
        })
    }

    pub fn attempts(&self) -> Result<Vec<Attempt>> {
        self.attempts_where("true", [])
    }

    pub fn attempt_of(&self, job: Id) -> Result<Option<Attempt>> {
        Ok(self.attempts_where("job = ?", [job])?.pop())
    }

    pub fn count_under_way(&self, class: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM attempts CROSS JOIN jobs ON jobs.id = job WHERE class = ?";
        Ok(self.value::<u32>(sql, [class])? as usize)
    }

    fn attempts_where(&self, condition: &str, params: impl Params) -> Result<Vec<Attempt>> {
        let sql = format!("SELECT id, json FROM attempts WHERE {condition} ORDER BY id");
        let rows: Vec<(i64, String)> = self.query(&sql, params, |row| row.try_into())?;
        let parse = |(id, json): (_, String)| {
            Ok(Attempt {
                id,
                ..serde_json::from_str(&json)?
            })
        };
        rows.into_iter().map(parse).collect()
    }
}
