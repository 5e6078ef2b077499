//! redis, and as much of its protocol as the workloads need.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::workload;
use formats::ycsb::Server;

use super::{Connection, KeyValue};
use crate::procfs::Stats;

/// In memory, since a snapshot is there for its fork and not for its I/O.
const SNAPSHOTS: &str = "/run/redis-snapshots";
const SNAPSHOT_POLL: Duration = Duration::from_millis(100);

pub struct Redis(Connection);

impl Redis {
    pub const VALUE_BYTES: usize = 512 << 10;

    /// Starts a server that evicts items at random once they take `bytes`.
    pub fn start(bytes: u64, settings: &workload::Redis) -> Result<Redis> {
        fs::create_dir_all(SNAPSHOTS)?;
        let seconds = settings.snapshot_interval.as_secs().max(1);
        let mut server = Command::new(Server::Redis.program());
        server
            // Otherwise jemalloc maps far more than it will use, all of which would be populated.
            .envs(settings.eager.then_some(("MALLOC_CONF", "retain:false")))
            .args(["--dir", SNAPSHOTS, "--save", &seconds.to_string(), "1"])
            .args(["--maxmemory", &bytes.to_string()])
            .args(["--maxmemory-policy", "allkeys-random"]);
        Redis::open(server)
    }

    /// Starts a server that keeps everything, and saves nothing.
    pub fn start_plain(mut server: Command) -> Result<Redis> {
        server.args(["--save", ""]);
        Redis::open(server)
    }

    fn open(mut server: Command) -> Result<Redis> {
        // Left to itself, redis turns huge pages off whenever the system has them on.
        server.args(["--disable-thp", "no"]);
        server.args(["--port", "0", "--hz", "1", "--unixsocket"]);
        let mut connection = Connection::open(Server::Redis, &mut server)?;
        // It listens before it has finished starting.
        connection.send([b"PING\r\n"])?;
        connection.expect("+PONG")?;
        connection.require_huge_pages().map(Redis)
    }

    /// A full server may evict before any command, even a read, so its answers need not agree.
    pub fn stop_evicting(&mut self) -> Result<()> {
        self.0.send([b"CONFIG SET maxmemory 0\r\n"])?;
        self.0.expect("+OK")
    }

    /// The value of a key chosen by the server.
    pub fn any_value(&mut self) -> Result<Vec<u8>> {
        let key = String::from_utf8(self.ask("RANDOMKEY")?)?;
        self.ask(&format!("GET {key}"))
    }

    pub fn keys(&mut self) -> Result<u64> {
        self.0.send([b"DBSIZE\r\n"])?;
        Ok(self.0.read_line()?.trim_start_matches(':').parse()?)
    }

    pub fn info(&mut self) -> Result<Stats> {
        let text = String::from_utf8(self.ask("INFO")?)?;
        Ok(Stats::new("redis's report", text))
    }

    /// Empties the snapshots' files. A writer goes on at its offset, and leaves a hole behind.
    pub fn discard_snapshots() -> Result<()> {
        for entry in fs::read_dir(SNAPSHOTS)? {
            match File::options().write(true).open(entry?.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => file?.set_len(0)?,
            }
        }
        Ok(())
    }

    /// Returns once the server has written a snapshot to its end, now or earlier.
    pub fn await_a_snapshot(&mut self) -> Result<()> {
        loop {
            let info = self.info()?;
            ensure!(
                info.word("rdb_last_bgsave_status")? == "ok",
                "a snapshot failed"
            );
            if Path::new(SNAPSHOTS).join("dump.rdb").exists() {
                return Ok(());
            }
            Self::discard_snapshots()?;
            thread::sleep(SNAPSHOT_POLL);
        }
    }

    /// Unlike a kill, this also ends a snapshot's process.
    pub fn shut_down(mut self) -> Result<()> {
        self.0.send([b"SHUTDOWN NOSAVE\r\n"])?;
        ensure!(self.0.read_line().is_err(), "redis refuses to shut down");
        Ok(())
    }

    fn ask(&mut self, command: &str) -> Result<Vec<u8>> {
        self.0.send([command.as_bytes(), b"\r\n"])?;
        let line = self.0.read_line()?;
        let length = line.strip_prefix('$').and_then(|it| it.parse().ok());
        let length = length.with_context(|| format!("to {command}, redis answered {line:?}"))?;
        self.0.read_value(length)
    }
}

impl KeyValue for Redis {
    fn pid(&self) -> u32 {
        self.0.process.id()
    }

    fn set(&mut self, key: u64, value: &[u8]) -> Result<()> {
        let key = key.to_string();
        let (key_bytes, bytes) = (key.len(), value.len());
        let command = format!("*3\r\n$3\r\nSET\r\n${key_bytes}\r\n{key}\r\n${bytes}\r\n");
        self.0.send([command.as_bytes(), value, b"\r\n"])?;
        self.0.expect("+OK")
    }

    fn get(&mut self, key: u64) -> Result<Vec<u8>> {
        self.ask(&format!("GET {key}"))
    }
}
