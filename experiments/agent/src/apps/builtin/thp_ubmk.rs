//! Stores to every page of randomly chosen huge pages, which does little but miss in the TLB.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use formats::Size;
use formats::size::GIB;

use super::Benchmark;
use crate::memory::{self, HUGE_PAGE_BYTES, Mapping, PAGE_BYTES};

/// The original's, so that its profiles fit.
const ADDRESS: usize = 0x7f57_0720_0000;

pub struct Chunks {
    mapping: Mapping,
    repetitions: u64,
    /// How often each chunk has been chosen, modulo 256.
    visits: Vec<u8>,
}

impl Chunks {
    pub fn new(size: Size, repetitions: u64) -> Result<Self> {
        let start = Instant::now();
        let bytes = size.bytes().next_multiple_of(HUGE_PAGE_BYTES as u64);
        let mut mapping = Mapping::near(ADDRESS, bytes, true)?;
        // However the mapping was populated, the stores begin at the same time.
        let populated = Duration::from_secs_f64(0.65 * bytes as f64 / GIB as f64 + 1.0);
        thread::sleep(populated.saturating_sub(start.elapsed()));
        Ok(Self {
            visits: vec![0; mapping.bytes().len() / HUGE_PAGE_BYTES],
            mapping,
            repetitions,
        })
    }
}

impl Benchmark for Chunks {
    fn pass(&mut self) -> Result<u64> {
        let (chunks, _) = self.mapping.bytes().as_chunks_mut::<HUGE_PAGE_BYTES>();
        let (visits, mut random) = (&mut self.visits, fastrand::Rng::with_seed(0));
        let choices = self.repetitions * chunks.len() as u64;
        for _ in 0..choices {
            let chosen = random.usize(..chunks.len());
            visits[chosen] = visits[chosen].wrapping_add(1);
            memory::touch(&mut chunks[chosen], visits[chosen]);
        }
        Ok(choices * (HUGE_PAGE_BYTES / PAGE_BYTES) as u64)
    }

    fn check(&mut self) -> Result<()> {
        let chunks = self.mapping.bytes().chunks(HUGE_PAGE_BYTES);
        for (chunk, &visits) in chunks.zip(&self.visits) {
            let is_right = (chunk.chunks(PAGE_BYTES)).all(|page| page[..2] == [visits, 0]);
            ensure!(is_right, "thp_ubmk's memory came back changed");
        }
        Ok(())
    }
}
