//! A load generator in the style of YCSB (Cooper et al., SoCC 2010). It checks all that it reads.

mod keys;
mod report;

use anyhow::{Result, ensure};
use formats::Size;
use formats::size::MIB;
use formats::ycsb::{Server, Ycsb};

use self::keys::Keys;
use self::report::{Operation, Report};
use crate::servers::{KeyValue, Memcached, Redis, WhenFull};
use crate::sink::Sink;
use crate::tsc;

const PROGRESS_BYTES: u64 = 16 * MIB;
/// What a server adds to a record, at most, before it rounds that up to a chunk.
const RECORD_HEADER_BYTES: u64 = 100;

pub struct Client {
    load: Ycsb,
    server: Box<dyn KeyValue + Send>,
    keys: Keys,
    random: fastrand::Rng,
    /// By key.
    versions: Vec<u8>,
    /// Zeros, but for its key and version.
    record: Vec<u8>,
}

impl Client {
    /// Starts a server, and gives it records that come to `size`.
    pub fn load(load: &Ycsb, size: Size, sink: &mut Sink) -> Result<Self> {
        let records = (size.bytes() / load.record_bytes).max(1);
        let room = records * (load.record_bytes + RECORD_HEADER_BYTES) / 4 * 5;
        let mut client = Self {
            load: load.clone(),
            server: match load.server {
                Server::Memcached => Box::new(Memcached::start(room, WhenFull::Refuse)?),
                Server::Redis => Box::new(Redis::start_plain()?),
            },
            keys: Keys::new(records, load.uniform),
            random: fastrand::Rng::with_seed(0),
            versions: vec![0; records.try_into()?],
            record: vec![0; load.record_bytes.try_into()?],
        };
        for key in 0..records {
            if key.is_multiple_of(PROGRESS_BYTES / load.record_bytes) {
                sink.progress(key * load.record_bytes, size.bytes())?;
            }
            client.update(key)?;
        }
        Ok(client)
    }

    pub fn server_pid(&self) -> u32 {
        self.server.pid()
    }

    /// Each run goes on to new keys.
    pub fn run(&mut self) -> Result<Report> {
        let mut report = Report::new()?;
        let start = tsc::now();
        for _ in 0..self.load.operations {
            let key = self.keys.next(&mut self.random);
            let (operation, cycles) = match self.random.f64() < self.load.reads {
                true => (Operation::Read, self.read(key)?),
                false => (Operation::Update, self.update(key)?),
            };
            report.record(operation, cycles)?;
        }
        report.cycles = tsc::since(start);
        Ok(report)
    }

    fn stamp(&mut self, key: u64) -> Result<()> {
        self.record[..8].copy_from_slice(&key.to_le_bytes());
        *self.record.last_mut().expect("it is not empty") = self.versions[usize::try_from(key)?];
        Ok(())
    }

    /// Returns the request's cycles.
    fn read(&mut self, key: u64) -> Result<u64> {
        let start = tsc::now();
        let found = self.server.get(key)?;
        let cycles = tsc::since(start);
        self.stamp(key)?;
        ensure!(found == self.record, "record {key} came back changed");
        Ok(cycles)
    }

    fn update(&mut self, key: u64) -> Result<u64> {
        let version = &mut self.versions[usize::try_from(key)?];
        *version = version.wrapping_add(1);
        self.stamp(key)?;
        let start = tsc::now();
        self.server.set(key, &self.record)?;
        Ok(tsc::since(start))
    }
}
