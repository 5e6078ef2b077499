//! HPC Challenge's RandomAccess: random words of a table are XORed with random values.
//!
//! Every pass makes the same updates, so only their pages are ever resident, and a table of
//! terabytes takes no longer than a small one.

use std::fs::File;

use anyhow::{Result, ensure};
use formats::Size;

use super::Benchmark;
use crate::memory::Mapping;

const SEGMENT: &str = "/dev/direct-segment";

pub struct Gups {
    table: Mapping,
    updates: u64,
    passes: u64,
}

impl Gups {
    pub fn new(size: Size, updates: u64) -> Result<Self> {
        let table = match File::options().read(true).write(true).open(SEGMENT) {
            Ok(segment) => Mapping::shared(&segment, size.bytes())?,
            Err(_) => Mapping::new(size.bytes(), false)?,
        };
        let mut gups = Self {
            table,
            updates,
            passes: 0,
        };
        gups.update();
        Ok(gups)
    }

    fn each_update(&mut self, mut visit: impl FnMut(&mut [u8; 8], u64)) {
        let (words, _) = self.table.bytes().as_chunks_mut();
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..self.updates {
            visit(&mut words[random.usize(..words.len())], random.u64(1..));
        }
    }

    fn update(&mut self) {
        self.each_update(|word, value| *word = (u64::from_ne_bytes(*word) ^ value).to_ne_bytes());
        self.passes += 1;
    }
}

impl Benchmark for Gups {
    fn pass(&mut self) -> Result<u64> {
        self.update();
        Ok(self.updates)
    }

    /// Each pass undoes the one before.
    fn check(&mut self) -> Result<()> {
        let expected = self.passes % 2 * self.updates;
        let mut changed = 0;
        self.each_update(|word, _| changed += u64::from(*word != [0; 8]));
        ensure!(
            changed == expected,
            "{changed} of GUPS's updates show, not {expected}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_update_is_noticed() {
        let mut gups = Gups::new(Size::mib(1), 1000).unwrap();
        gups.check().unwrap();
        gups.update();
        gups.check().unwrap();
        gups.update();
        gups.table.bytes()[..4096 * 8].fill(0);
        assert!(gups.check().is_err());
    }
}
