//! The pool.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::{Params, params};

use super::Store;
use crate::machine::{Machine, key};

impl Store {
    /// Adds or moves a machine, which starts with a clean slate.
    pub fn put_machine(&self, address: &str, class: &str) -> Result<()> {
        let sql = "INSERT INTO machines VALUES (?1, ?2, ?3, 0)
            ON CONFLICT DO UPDATE SET address = ?2, class = ?3, faults = 0";
        self.execute(sql, [&key(address), address, class])
    }

    pub fn set_faults(&self, address: &str, faults: u32) -> Result<()> {
        let sql = "UPDATE machines SET faults = ?1 WHERE key = ?2 AND faults != ?1";
        self.execute(sql, params![faults, key(address)])
    }

    pub fn remove_machine(&self, address: &str) -> Result<()> {
        self.execute("DELETE FROM machines WHERE key = ?", [key(address)])
    }

    pub fn machine(&self, address: &str) -> Result<Option<Machine>> {
        Ok(self.machines_where("key = ?", [key(address)])?.pop())
    }

    /// All machines, in the order of their arrival.
    pub fn machines(&self) -> Result<Vec<Machine>> {
        self.machines_where("true", [])
    }

    pub fn machines_of(&self, class: &str) -> Result<Vec<Machine>> {
        self.machines_where("class = ?", [class])
    }

    pub fn broken_machines(&self) -> Result<Vec<String>> {
        let machines = self.machines()?.into_iter();
        let broken = machines.filter(|machine| !machine.is_in_service());
        Ok(broken.map(|machine| machine.address).collect())
    }

    /// The keys of those that have a job, whether or not they are in the pool.
    pub fn reserved_machines(&self) -> Result<BTreeSet<String>> {
        let sql = "SELECT machine FROM attempts WHERE machine NOT NULL";
        self.query(sql, [], |row| row.get(0))
    }

    fn machines_where(&self, condition: &str, params: impl Params) -> Result<Vec<Machine>> {
        // A node that Slurm has chosen is not reserved here, and only its job knows of it.
        let sql = format!(
            "WITH on_nodes AS MATERIALIZED (
                SELECT jobs.machine AS node, max(job) AS job
                FROM attempts CROSS JOIN jobs ON jobs.id = job
                WHERE attempts.machine IS NULL GROUP BY node)
             SELECT address, class, faults, coalesce(attempts.job, on_nodes.job) FROM machines
             LEFT JOIN attempts ON attempts.machine = key LEFT JOIN on_nodes ON node = address
             WHERE {condition} ORDER BY machines.rowid"
        );
        self.query(&sql, params, |row| {
            Ok(Machine {
                address: row.get(0)?,
                class: row.get(1)?,
                faults: row.get(2)?,
                running: row.get(3)?,
            })
        })
    }
}
