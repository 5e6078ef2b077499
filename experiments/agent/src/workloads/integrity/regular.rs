//! Fills memory with one pattern, and reads it all back.

use anyhow::{Result, ensure};
use fastrand::Rng;
use formats::workload::{Integrity, Regular};

use crate::memory::{self, Mapping, PAGE_BYTES};
use crate::sink::Sink;

const STEP_BYTES: usize = 64 << 20;
/// What is compared at a time, so that it stays in the cache.
const PIECE_BYTES: usize = 256 << 10;

pub fn run(kind: Regular, settings: &Integrity, sink: &mut Sink) -> Result<()> {
    let bytes = memory::to_fill(settings.size, sink)?;
    let mut mapping = Mapping::new(bytes, false)?;
    let pattern = Pattern::new(kind, settings.seed);
    let offsets = |step| (0..).step_by(step);

    for (offset, part) in offsets(STEP_BYTES).zip(mapping.bytes().chunks_mut(STEP_BYTES)) {
        sink.progress(offset as u64 / 2, bytes)?;
        pattern.write(part, offset);
    }
    let mut expected = vec![0; PIECE_BYTES];
    for (offset, piece) in offsets(PIECE_BYTES).zip(mapping.bytes().chunks(PIECE_BYTES)) {
        if offset % STEP_BYTES == 0 {
            sink.progress(bytes.midpoint(offset as u64), bytes)?;
        }
        pattern.write(&mut expected, offset);
        ensure!(
            is_same(piece, &expected),
            "the memory near byte {offset} changed"
        );
    }
    sink.fact("filled_bytes", bytes)?;
    sink.fact("checked_bytes", bytes)?;
    sink.progress(bytes, bytes)
}

/// A word at a time, where the C library's `memcmp` may take a byte.
fn is_same(one: &[u8], other: &[u8]) -> bool {
    let pairs = one.as_chunks().0.iter().zip(other.as_chunks().0);
    pairs.fold(0, |bits, (a, b)| {
        bits | u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b)
    }) == 0
}

pub struct Pattern {
    kind: Regular,
    word: u64,
    noise: Vec<u8>,
}

impl Pattern {
    pub fn new(kind: Regular, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut noise = vec![
            0;
            if kind == Regular::Pages {
                3 * PAGE_BYTES
            } else {
                0
            }
        ];
        rng.fill(&mut noise);
        let word = rng.u64(..) | 1;
        Self { kind, word, noise }
    }

    /// Writes the whole pages that lie `offset` bytes into the pattern.
    pub fn write(&self, memory: &mut [u8], offset: usize) {
        match self.kind {
            Regular::Byte => memory.fill(self.word.to_le_bytes()[0]),
            Regular::Word => write_words(memory, offset, |_| self.word),
            Regular::Integers => write_words(memory, offset, |index| index),
            Regular::Doubles => write_words(memory, offset, |index| (index as f64).to_bits()),
            Regular::Pages => {
                let noise = self
                    .noise
                    .chunks(PAGE_BYTES)
                    .cycle()
                    .skip(offset / PAGE_BYTES % 3);
                let pages = memory.chunks_mut(PAGE_BYTES).zip(noise);
                pages.for_each(|(page, noise)| page.copy_from_slice(noise));
            }
            Regular::Records(size) => self.write_records(memory, offset, size.into()),
        }
    }

    fn write_records(&self, memory: &mut [u8], offset: usize, size: usize) {
        const HEAP: u64 = 0x7f00_0000_0000;

        memory.fill(0);
        let end = offset + memory.len();
        for start in (offset - offset % size..end).step_by(size) {
            let fields = [
                (start / size) as u64,
                HEAP + (start + size) as u64,
                self.word,
            ];
            let fields = fields.map(u64::to_le_bytes);
            let fields = fields.as_flattened();
            // A record may be too short for its fields, or be cut by either end of the memory.
            let (from, to) = (start.max(offset), (start + size.min(fields.len())).min(end));
            if from < to {
                memory[from - offset..to - offset]
                    .copy_from_slice(&fields[from - start..to - start]);
            }
        }
    }
}

fn write_words(memory: &mut [u8], offset: usize, word_at: impl Fn(u64) -> u64) {
    for (index, word) in (offset as u64 / 8..).zip(memory.as_chunks_mut().0) {
        *word = word_at(index).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_the_same_however_it_is_cut() {
        use Regular::*;

        for kind in [
            Byte,
            Word,
            Integers,
            Doubles,
            Pages,
            Records(13),
            Records(509),
        ] {
            let pattern = Pattern::new(kind, 7);
            let [mut whole, mut pieces] = [0, 1].map(|old| vec![old; 7 * PAGE_BYTES]);
            pattern.write(&mut whole, 0);
            for (index, page) in pieces.chunks_mut(PAGE_BYTES).enumerate() {
                pattern.write(page, index * PAGE_BYTES);
            }
            assert!(is_same(&whole, &pieces), "{kind:?}");
            pieces[5000] ^= 4;
            assert!(!is_same(&whole, &pieces));
        }
    }
}
