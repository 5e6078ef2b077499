//! The server's state. None of it lives anywhere but in SQLite.

mod attempts;
mod file;
mod jobs;
mod machines;
mod select;

use std::cell::RefCell;
use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Row};

use crate::job::{Id, Spec};
use crate::template::Variables;
pub use file::{NAME as DATABASE, is_own_file};
pub use select::Target;

/// The most jobs that one request may create.
const MOST_NEW_JOBS: usize = 100_000;

pub struct Store {
    db: Connection,
    /// A cache, since a matrix's members all ask for one spec, which may be large.
    last_spec: RefCell<Option<(Id, Arc<Spec>)>>,
    _lock: File,
}

/// The id with which a log's name begins.
pub fn job_of_log(name: &str) -> Option<u32> {
    name.split_once('-')?.0.parse().ok()
}

impl Store {
    pub fn open(log_dir: &Path) -> Result<Self> {
        let (db, _lock) = file::open(log_dir)?;
        let store = Self {
            db,
            last_spec: RefCell::default(),
            _lock,
        };
        // A new or restored database must not give a job the id, and so the log, of an older one.
        let logged = fs::read_dir(log_dir)?.flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            job_of_log(name.strip_suffix(".err")?)
        });
        if let Some(id) = logged.max() {
            let sql = "UPDATE server SET next_id = ?1 + 1 WHERE next_id <= ?1";
            store.execute(sql, [id])?;
        }
        Ok(store)
    }

    /// Once this returns a value, what `work` changed is on the disk.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.db.unchecked_transaction()?;
        let result = work().and_then(|value| {
            transaction.commit().context("cannot write the database")?;
            Ok(value)
        });
        // The spec's id may now go to another.
        result.inspect_err(|_| drop(self.last_spec.take()))
    }

    /// Tells this database's steps and Slurm jobs from any other's.
    pub fn name(&self) -> Result<String> {
        self.value("SELECT name FROM server", [])
    }

    pub fn draw_ids(&self, count: usize) -> Result<Range<Id>> {
        ensure!(
            count <= MOST_NEW_JOBS,
            "that makes too many jobs: the limit is {MOST_NEW_JOBS} at a time; split it"
        );
        let count = Id::try_from(count)?;
        let sql = "UPDATE server SET next_id = next_id + ? RETURNING next_id";
        let end = self.value(sql, [count])?;
        Ok(end - count..end)
    }

    pub fn variables(&self) -> Result<Variables> {
        self.query("SELECT * FROM variables", [], |row| row.try_into())
    }

    pub fn set_variable(&self, name: &str, value: &str) -> Result<()> {
        self.execute("REPLACE INTO variables VALUES (?, ?)", [name, value])
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    /// Collects what `read` makes of each row.
    fn query<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        let mut statement = self.db.prepare_cached(sql)?;
        Ok(statement.query_map(params, read)?.try_collect()?)
    }

    fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.query(sql, params, |row| row.get(0))
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        (self.column(sql, params)?.pop()).context("the database lacks a record")
    }
}
