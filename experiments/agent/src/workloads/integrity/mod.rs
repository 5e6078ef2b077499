//! Writes seeded data from every core and through the disk, overwrites it, and checks every byte.

mod regular;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::{iter, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use formats::workload::{Integrity, Regular};
use rustix::fs::{Mode, OFlags, open};

use crate::cores;
use crate::memory::{self, Mapping, PAGE_BYTES};
use crate::sink::Sink;

/// What is written or checked at a time. Cores own alternate blocks, so they meet in every frame.
const BLOCK_BYTES: usize = 8 * PAGE_BYTES;
/// A run this long makes the host bring in a whole frame, and a run of one does not.
const LONG_RUN: usize = 32;
const THROUGH_DISK_ONE_IN: u32 = 16;
const LASTING_DATA: &str = "/dev/shm/integrity";
const LASTING_SEEDS: &str = "/var/tmp/integrity.seeds";
const READ_WRITE: OFlags = OFlags::RDWR.union(OFlags::CLOEXEC);
const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);
const TEXT: &[u8] = b"a host that loses one byte of its guest has lost the whole experiment; ";

pub fn run(settings: &Integrity, sink: &mut Sink) -> Result<()> {
    if let Some(kind) = settings.regular {
        return regular::run(kind, settings, sink);
    }
    let left: Option<Vec<u64>> = match fs::read(LASTING_SEEDS) {
        Ok(text) => Some(serde_json::from_slice(&text)?),
        Err(_) => None,
    };
    let total_bytes = match &left {
        Some(seeds) => (seeds.len() * BLOCK_BYTES) as u64,
        None => memory::to_fill(settings.size, sink)?,
    };
    let mut mapping = if settings.lasting {
        lasting_mapping(total_bytes)?
    } else {
        Mapping::new(total_bytes, false)?
    };
    let mut seeds = Rng::with_seed(settings.seed);
    let cores = thread::available_parallelism()?.get();
    let data = match settings {
        Integrity {
            incompressible: true,
            ..
        } => Data::Noise,
        // What a snapshot holds must follow from its seeds in every release.
        Integrity { lasting: true, .. } => Data::Mixed,
        _ => Data::MixedWithPatterns,
    };
    let workers = iter::repeat_with(|| Worker::new(seeds.fork(), data));
    let mut workers: Vec<_> = workers.take(cores).collect::<Result<_>>()?;
    for (index, memory) in mapping.bytes().chunks_exact_mut(BLOCK_BYTES).enumerate() {
        let seed = left.as_ref().map_or(0, |seeds| seeds[index]);
        workers[index % cores].blocks.push(Block { memory, seed });
    }

    let first = if left.is_some() {
        Worker::check_all
    } else {
        Worker::write_all
    };
    let passes = [first, Worker::churn, Worker::check_all];
    sink.progress(0, total_bytes)?;
    for (done, pass) in (1..).zip(passes) {
        cores::in_parallel(&mut workers, pass)?;
        sink.progress(total_bytes * done / passes.len() as u64, total_bytes)?;
    }

    if settings.lasting {
        let blocks = (0..).map_while(|index| workers[index % cores].blocks.get(index / cores));
        let seeds: Vec<_> = blocks.map(|block| block.seed).collect();
        fs::write(LASTING_SEEDS, serde_json::to_vec(&seeds)?)?;
        sink.fact("inherited_bytes", left.map_or(0, |_| total_bytes))?;
    }
    let sum = |count: fn(&Worker) -> u64| workers.iter().map(count).sum::<u64>();
    sink.fact("filled_bytes", total_bytes)?;
    sink.fact("checked_bytes", sum(|worker| worker.checked_bytes))?;
    sink.fact("disk_bytes", sum(|worker| worker.disk_bytes))
}

fn lasting_mapping(bytes: u64) -> Result<Mapping> {
    let file = File::from(open(LASTING_DATA, OFlags::CREATE | READ_WRITE, PRIVATE)?);
    file.set_len(bytes)?;
    Mapping::shared(&file, bytes)
}

#[derive(Clone, Copy, PartialEq)]
enum Data {
    Noise,
    /// Each page holds zeros, one stray word, text or noise.
    Mixed,
    /// And some whole blocks hold a pattern.
    MixedWithPatterns,
}

struct Block<'a> {
    memory: &'a mut [u8],
    /// Its contents follow from this.
    seed: u64,
}

struct Worker<'a> {
    blocks: Vec<Block<'a>>,
    rng: Rng,
    data: Data,
    /// Opened for direct I/O, so that the device itself reads and writes the blocks.
    disk: File,
    expected: Mapping,
    read_back: Mapping,
    checked_bytes: u64,
    disk_bytes: u64,
}

impl Worker<'_> {
    fn new(rng: Rng, data: Data) -> Result<Self> {
        let flags = OFlags::DIRECT | OFlags::TMPFILE | READ_WRITE;
        let disk = open("/var/tmp", flags, PRIVATE).context("cannot write in /var/tmp")?;
        Ok(Self {
            blocks: Vec::new(),
            rng,
            data,
            disk: disk.into(),
            expected: Mapping::new(BLOCK_BYTES as u64, true)?,
            read_back: Mapping::new(BLOCK_BYTES as u64, true)?,
            checked_bytes: 0,
            disk_bytes: 0,
        })
    }

    fn write_all(&mut self) -> Result<()> {
        (0..self.blocks.len()).try_for_each(|index| self.write(index, false))
    }

    fn check_all(&mut self) -> Result<()> {
        (0..self.blocks.len()).try_for_each(|index| self.check(index, false))
    }

    /// Checks and overwrites a quarter of the blocks, singly and in runs, in no order.
    fn churn(&mut self) -> Result<()> {
        let count = self.blocks.len();
        let mut done = 0;
        while done < count / 4 {
            let start = self.rng.usize(..count);
            let length = if self.rng.usize(..LONG_RUN) == 0 {
                LONG_RUN
            } else {
                1
            };
            for index in start..count.min(start + length) {
                let through_disk = self.rng.u32(..THROUGH_DISK_ONE_IN) == 0;
                // A check would bring the block in, and the device should also meet evicted ones.
                if !through_disk || self.rng.bool() {
                    self.check(index, through_disk)?;
                }
                self.write(index, through_disk)?;
                done += 1;
            }
        }
        Ok(())
    }

    fn write(&mut self, index: usize, through_disk: bool) -> Result<()> {
        let block = &mut self.blocks[index];
        block.seed = self.rng.u64(..);
        if through_disk {
            generate(self.expected.bytes(), block.seed, self.data);
            self.disk_bytes += copy(&self.disk, self.expected.bytes(), block.memory)?;
        } else {
            generate(block.memory, block.seed, self.data);
        }
        Ok(())
    }

    fn check(&mut self, index: usize, through_disk: bool) -> Result<()> {
        let block = &self.blocks[index];
        let mut found = &*block.memory;
        if through_disk {
            self.disk_bytes += copy(&self.disk, found, self.read_back.bytes())?;
            found = self.read_back.bytes();
        }
        let expected = self.expected.bytes();
        generate(expected, block.seed, self.data);
        ensure!(
            found == expected,
            "the block at {:p} changed, first at byte {}",
            block.memory.as_ptr(),
            iter::zip(found, expected)
                .take_while(|(a, b)| a == b)
                .count()
        );
        self.checked_bytes += BLOCK_BYTES as u64;
        Ok(())
    }
}

fn copy(disk: &File, from: &[u8], to: &mut [u8]) -> Result<u64> {
    disk.write_all_at(from, 0)
        .context("cannot write the disk")?;
    disk.read_exact_at(to, 0).context("cannot read the disk")?;
    Ok(from.len() as u64)
}

fn generate(block: &mut [u8], seed: u64, data: Data) {
    let mut rng = Rng::with_seed(seed);
    if data == Data::MixedWithPatterns && rng.u8(..4) == 0 {
        let records = Regular::Records(rng.u16(1..=512));
        let kinds = [
            Regular::Word,
            Regular::Doubles,
            Regular::Pages,
            records,
            records,
        ];
        // Few seeds, so that some blocks are alike and share their pages of noise.
        let pattern = regular::Pattern::new(kinds[rng.usize(..kinds.len())], rng.u64(..4));
        return pattern.write(block, rng.usize(..1 << 20) * PAGE_BYTES);
    }
    for page in block.chunks_exact_mut(PAGE_BYTES) {
        match if data == Data::Noise { 0 } else { rng.u8(..8) } {
            0 => rng.fill(page),
            1 => page.chunks_mut(TEXT.len() / 2).for_each(|line| {
                line.copy_from_slice(&TEXT[rng.usize(..TEXT.len() / 2)..][..line.len()]);
            }),
            2..5 => {
                page.fill(0);
                let word = rng.usize(..PAGE_BYTES / 8);
                rng.fill(&mut page[word * 8..][..8]);
            }
            _ => page.fill(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_flipped_bit_fails_the_check() {
        let mut mapping = Mapping::new(BLOCK_BYTES as u64, false).unwrap();
        let memory = mapping.bytes();
        let mut worker = Worker {
            blocks: vec![Block { memory, seed: 0 }],
            rng: Rng::with_seed(1),
            data: Data::MixedWithPatterns,
            disk: File::open("/dev/null").unwrap(),
            expected: Mapping::new(BLOCK_BYTES as u64, false).unwrap(),
            read_back: Mapping::new(BLOCK_BYTES as u64, false).unwrap(),
            checked_bytes: 0,
            disk_bytes: 0,
        };
        worker.write_all().unwrap();
        worker.check_all().unwrap();

        worker.blocks[0].memory[5000] ^= 4;
        let error = worker.check_all().unwrap_err().to_string();
        assert!(error.ends_with("first at byte 5000"), "{error}");
    }
}
