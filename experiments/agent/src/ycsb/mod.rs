//! A load generator in the style of YCSB (Cooper et al., SoCC 2010). It checks all that it reads.

mod keys;
mod report;

use std::process::Command;

use anyhow::{Result, ensure};
use formats::size::MIB;
use formats::ycsb::{Server, Ycsb};

use self::keys::Keys;
use self::report::Operation;
pub use self::report::Report;
use crate::servers::{KeyValue, Memcached, Mongodb, Redis, WhenFull};
use crate::tsc;

const LONGEST_SCAN: u64 = 100;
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
    /// Starts a server by `command`, with room for `records` and for one run's insertions.
    pub fn start(load: &Ycsb, records: u64, command: Command) -> Result<Self> {
        let most = records + load.operations * u64::from(load.shares.insert() > 1e-9);
        let room = most * (load.record_bytes + RECORD_HEADER_BYTES) / 4 * 5;
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
        let insertions = (load.operations as f64 * load.shares.insert()).round() as u64;
        Ok(Self {
            load: load.clone(),
            server: match load.server {
                Server::Memcached => {
                    Box::new(Memcached::start_by(command, room, WhenFull::Refuse)?)
                }
                Server::Redis => Box::new(Redis::start_plain(command)?),
                Server::Mongodb => Box::new(Mongodb::start(command)?),
            },
            keys: Keys::new(records, insertions, load.keys),
            random: fastrand::Rng::with_seed(0),
            versions: vec![0; records.try_into()?],
            record: vec![0; load.record_bytes.try_into()?],
        })
    }

    /// `report` hears how many bytes are in.
    pub fn load(&mut self, mut report: impl FnMut(u64) -> Result<()>) -> Result<()> {
        for key in 0..self.records() {
            if key.is_multiple_of(PROGRESS_BYTES / self.load.record_bytes) {
                report(key * self.load.record_bytes)?;
            }
            self.update(key)?;
        }
        Ok(())
    }

    pub fn server_pid(&self) -> u32 {
        self.server.pid()
    }

    /// Each run goes on to new keys.
    pub fn run(&mut self) -> Result<Report> {
        let mut report = Report::new()?;
        let start = tsc::now();
        for _ in 0..self.load.operations {
            let key = self.keys.next(self.records(), &mut self.random);
            let operation = self.choose();
            report.record(operation, self.perform(operation, key)?)?;
        }
        report.cycles = tsc::since(start);
        Ok(report)
    }

    fn records(&self) -> u64 {
        self.versions.len() as u64
    }

    fn choose(&mut self) -> Operation {
        let (shares, mut left) = (self.load.shares, self.random.f64());
        let operations = [
            (Operation::Read, shares.read),
            (Operation::Update, shares.update),
            (Operation::Scan, shares.scan),
            (Operation::ReadModifyWrite, shares.read_modify_write),
        ];
        let chosen = operations.into_iter().find(|(_, share)| {
            left -= share;
            left < 0.0
        });
        chosen.map_or(Operation::Insert, |(operation, _)| operation)
    }

    /// Returns the cycles of its requests.
    fn perform(&mut self, operation: Operation, key: u64) -> Result<u64> {
        match operation {
            Operation::Read => self.read(key),
            Operation::Update => self.update(key),
            Operation::ReadModifyWrite => Ok(self.read(key)? + self.update(key)?),
            Operation::Insert => {
                self.versions.push(0);
                self.update(self.records() - 1)
            }
            // A cache has no order of its own, so the records are asked for one by one.
            Operation::Scan => {
                let end = self.records().min(key + self.random.u64(1..=LONGEST_SCAN));
                (key..end).map(|key| self.read(key)).sum()
            }
        }
    }

    fn stamp(&mut self, key: u64) -> Result<()> {
        self.record[..8].copy_from_slice(&key.to_le_bytes());
        *self.record.last_mut().expect("it is not empty") = self.versions[usize::try_from(key)?];
        Ok(())
    }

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
