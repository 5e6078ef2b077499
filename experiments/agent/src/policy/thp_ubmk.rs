//! Stores to every page of randomly chosen huge pages, which does little but miss in the TLB.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use formats::Size;
use formats::size::GIB;

use crate::memory::{self, HUGE_PAGE_BYTES, Mapping, PAGE_BYTES};

/// The original's, so that its profiles fit.
const ADDRESS: usize = 0x7f57_0720_0000;

/// Calls `done` before it checks its memory.
pub fn run(size: Size, repetitions: u64, done: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    let bytes = size.bytes().next_multiple_of(HUGE_PAGE_BYTES as u64);
    let mut mapping = Mapping::near(ADDRESS, bytes, true)?;
    // However it was populated, the stores begin at the same time.
    let populated = Duration::from_secs_f64(0.65 * bytes as f64 / GIB as f64 + 1.0);
    thread::sleep(populated.saturating_sub(start.elapsed()));

    let (chunks, _) = mapping.bytes().as_chunks_mut::<HUGE_PAGE_BYTES>();
    let (mut visits, mut random) = (vec![0u8; chunks.len()], fastrand::Rng::with_seed(0));
    for _ in 0..repetitions * chunks.len() as u64 {
        let chosen = random.usize(..chunks.len());
        visits[chosen] = visits[chosen].wrapping_add(1);
        (chunks[chosen].chunks_mut(PAGE_BYTES))
            .for_each(|page| memory::store(page, visits[chosen]));
    }
    done()?;

    for (chunk, visits) in chunks.iter().zip(visits) {
        let is_right = chunk
            .chunks(PAGE_BYTES)
            .all(|page| page[..2] == [visits, 0]);
        ensure!(is_right, "thp_ubmk's memory came back changed");
    }
    Ok(())
}
