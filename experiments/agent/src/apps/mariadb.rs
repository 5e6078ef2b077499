//! MariaDB, with InnoDB's buffer pool holding all of one table, under sysbench's transactions.

use std::fs;

use anyhow::Result;
use formats::Size;

use super::{Application, Pass, wrapper};
use crate::boot::run;
use crate::instruments::trap::TrapOnExec;
use crate::servers::Process;
use crate::sink::Sink;
use crate::tsc;

const PROGRAM: &str = "mariadbd";
const DATA: &str = "/root/mariadb";
const SOCKET: &str = "/run/mariadb.sock";
/// What a row of sysbench's takes in InnoDB, with its indexes.
const ROW_BYTES: u64 = 256;
/// InnoDB refuses a buffer pool that is much smaller.
const LEAST_POOL: Size = Size::mib(8);

pub struct Mariadb {
    server: Process,
    rows: u64,
    transactions: u64,
    passes: u64,
}

impl Mariadb {
    pub fn start(size: Size, transactions: u64, profiled: &[String]) -> Result<Self> {
        // An earlier size of a sweep may have made it.
        let _ = fs::remove_dir_all(DATA);
        fs::create_dir_all(format!("{DATA}/sbtest"))?;
        let mut server = wrapper::command(PROGRAM, wrapper::profile_of(PROGRAM, profiled));
        let pool_bytes = (size.bytes() / 4 * 5).max(LEAST_POOL.bytes());
        server
            .args(["--no-defaults", "--user=root", "--skip-grant-tables"])
            .args(["--skip-networking", "--innodb-use-native-aio=0"])
            .args(["--datadir", DATA, "--socket", SOCKET])
            .arg(format!("--innodb-buffer-pool-size={pool_bytes}"));
        let mut server = Process::spawn(PROGRAM, &mut server, SOCKET.into())?;
        server.connect()?;
        // It listens a little before it answers.
        query("SELECT 1")?;
        Ok(Self {
            server,
            rows: size.bytes() / ROW_BYTES,
            transactions,
            passes: 0,
        })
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
