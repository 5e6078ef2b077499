//! memcached, and as much of its text protocol as the workloads need.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use formats::Size;
use formats::size::MIB;
use formats::ycsb::Server;

use super::{Connection, KeyValue};
use crate::procfs::Stats;

const TTL_SECONDS: u32 = 1_000_000;
/// Slab pages beyond those for the items, so that the server never has to refuse one.
const SPARE_MIB: u64 = 64;

#[derive(PartialEq)]
pub enum WhenFull {
    Refuse,
    Evict,
}

pub struct Memcached(Connection);

impl Memcached {
    /// With its key and header, a value just fits memcached's largest chunk.
    pub const VALUE_BYTES: usize = 523_800;

    /// Starts a server with room for `bytes` of items.
    pub fn start(bytes: u64, when_full: WhenFull) -> Result<Memcached> {
        Self::start_by(Command::new(Server::Memcached.program()), bytes, when_full)
    }

    pub fn start_by(server: Command, bytes: u64, when_full: WhenFull) -> Result<Memcached> {
        (Self::open(server, bytes, when_full)?.require_huge_pages()).map(Memcached)
    }

    /// Starts a server of `threads` threads, and returns a connection to each.
    pub fn start_threads(threads: usize, bytes: u64) -> Result<Vec<Memcached>> {
        let mut server = Command::new(Server::Memcached.program());
        server.args(["-t", &threads.to_string()]);
        let first = Self::open(server, bytes, WhenFull::Refuse)?;
        // memcached deals its connections to its threads in turn.
        (0..threads).map(|_| first.another().map(Self)).collect()
    }

    /// Starts a server with its own default slab classes, and exactly this limit.
    pub fn start_untuned(limit: Size) -> Result<Memcached> {
        let server = Command::new(Server::Memcached.program());
        Self::launch(server, limit.bytes() / MIB, WhenFull::Refuse).map(Memcached)
    }

    /// Returns whether the server had room.
    pub fn offer(&mut self, key: u64, value: &[u8]) -> Result<bool> {
        let command = format!("set {key} 0 {TTL_SECONDS} {}\r\n", value.len());
        self.0.send([command.as_bytes(), value, b"\r\n"])?;
        match self.0.read_line()? {
            "STORED" => Ok(true),
            line if line.starts_with("SERVER_ERROR out of memory") => Ok(false),
            line => bail!("memcached answered {line:?}"),
        }
    }

    fn open(mut server: Command, bytes: u64, when_full: WhenFull) -> Result<Connection> {
        server.args(["-f", "1.11"]);
        Self::launch(server, bytes / MIB + SPARE_MIB, when_full)
    }

    fn launch(mut server: Command, limit_mib: u64, when_full: WhenFull) -> Result<Connection> {
        server
            .args(["-m", &limit_mib.to_string()])
            .args((when_full == WhenFull::Refuse).then_some("-M"))
            .args(["-u", "root", "-s"]);
        Connection::open(Server::Memcached, &mut server)
    }

    pub fn delete(&mut self, key: u64) -> Result<()> {
        self.0.send([format!("delete {key}\r\n").as_bytes()])?;
        self.0.expect("DELETED")
    }

    pub fn stats(&mut self) -> Result<Stats> {
        self.0.send([b"stats\r\n"])?;
        let mut text = String::new();
        while let Some(stat) = self.0.read_line()?.strip_prefix("STAT ") {
            text.extend([stat, "\n"]);
        }
        Ok(Stats::new("memcached's report", text))
    }
}

impl KeyValue for Memcached {
    fn pid(&self) -> u32 {
        self.0.process.id()
    }

    fn set(&mut self, key: u64, value: &[u8]) -> Result<()> {
        ensure!(self.offer(key, value)?, "memcached is out of memory");
        Ok(())
    }

    fn get(&mut self, key: u64) -> Result<Vec<u8>> {
        self.0.send([format!("get {key}\r\n").as_bytes()])?;
        let line = self.0.read_line()?;
        let length = (line.strip_prefix(&format!("VALUE {key} 0 ")))
            .with_context(|| format!("asked for item {key}, memcached answered {line:?}"))?
            .parse()?;
        let value = self.0.read_value(length)?;
        self.0.expect("END")?;
        Ok(value)
    }
}
