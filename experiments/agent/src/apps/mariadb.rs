//! MariaDB, with InnoDB's buffer pool holding all of one table, under sysbench's transactions.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use formats::Size;

use super::{Application, Pass, wrapper};
use crate::boot::run;
use crate::instruments::trap::TrapOnExec;
use crate::sink::Sink;
use crate::tsc;

const PROGRAM: &str = "mariadbd";
const DATA: &str = "/root/mariadb";
const SOCKET: &str = "/run/mariadb.sock";
/// What a row of sysbench's takes in InnoDB, with its indexes.
const ROW_BYTES: u64 = 256;
const START_PATIENCE: Duration = Duration::from_secs(300);

pub struct Mariadb {
    server: Child,
    rows: u64,
    transactions: u64,
    passes: u64,
}

impl Mariadb {
    pub fn start(size: Size, transactions: u64, profiled: &[String]) -> Result<Self> {
        // An earlier size of a sweep may have made it.
        let _ = fs::remove_dir_all(DATA);
        fs::create_dir_all(format!("{DATA}/sbtest"))?;
        let server = wrapper::command(PROGRAM, wrapper::profile_of(PROGRAM, profiled))
            .args([
                "--no-defaults",
                "--user=root",
                "--skip-grant-tables",
                "--skip-networking",
            ])
            .args([
                "--datadir",
                DATA,
                "--socket",
                SOCKET,
                "--innodb-use-native-aio=0",
            ])
            .arg(format!(
                "--innodb-buffer-pool-size={}",
                size.bytes() / 4 * 5
            ))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start MariaDB")?;
        let rows = size.bytes() / ROW_BYTES;
        let mut database = Self {
            server,
            rows,
            transactions,
            passes: 0,
        };
        database.await_start().map(|()| database)
    }

    fn await_start(&mut self) -> Result<()> {
        let start = Instant::now();
        while query("SELECT 1").is_err() {
            if let Some(status) = self.server.try_wait()? {
                bail!("MariaDB ended at once with {status}");
            }
            ensure!(start.elapsed() < START_PATIENCE, "MariaDB does not answer");
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// Each pass goes on to new rows.
    fn sysbench(&mut self, verb: &str) -> Result<()> {
        self.passes += 1;
        let words = format!(
            "sysbench oltp_read_write --mysql-socket={SOCKET} --table-size={} --events={} --time=0 \
             --rand-type=uniform --rand-seed={} {verb}",
            self.rows, self.transactions, self.passes
        );
        run(&words.split(' ').collect::<Vec<_>>())
    }
}

fn query(sql: &str) -> Result<()> {
    run(&[
        "mariadb",
        "--no-defaults",
        "--socket",
        SOCKET,
        "--execute",
        sql,
    ])
}

impl Application for Mariadb {
    fn pids(&self) -> Vec<u32> {
        vec![self.server.id()]
    }

    fn load(&mut self, _: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        self.sysbench("prepare")
    }

    fn pass(&mut self, _: Option<TrapOnExec>, _: &mut Sink) -> Result<Pass> {
        let start = tsc::now();
        self.sysbench("run")?;
        Ok(Pass::new(tsc::since(start), self.transactions))
    }

    /// Each transaction deletes a row and inserts it again.
    fn check(&mut self) -> Result<()> {
        query(&format!(
            "DELIMITER ;;\nIF (SELECT COUNT(*) FROM sbtest.sbtest1) <> {} THEN \
             SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'rows were lost'; END IF",
            self.rows
        ))
    }
}

impl Drop for Mariadb {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
