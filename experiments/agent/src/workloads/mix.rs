//! redis, a matrix multiplication and a pinned memhog, with a third of memory each.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use formats::size::MIB;
use formats::workload::Redis;

use super::matrix::Product;
use super::memhog::{Hog, Pages};
use super::redis;
use crate::cores::alongside;
use crate::memory;
use crate::sink::Sink;

/// The other two go round and round until redis is full.
pub fn run(settings: &Redis, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(settings.size, sink)?;
    let third = total_bytes / 3 / MIB * MIB;

    let hog = |ended: &AtomicBool| {
        let mut rounds = 0u64;
        while rounds == 0 || !ended.load(Ordering::Relaxed) {
            Hog::take(third, Pages::Pinned, |_| Ok(()))?.check()?;
            rounds += 1;
        }
        Ok(rounds)
    };
    let multiply = |ended: &AtomicBool| {
        let mut tiles = 0;
        while tiles == 0 || !ended.load(Ordering::Relaxed) {
            let mut product = Product::new(third, |_| Ok(()))?;
            tiles += product.compute(1, |_| Ok(!ended.load(Ordering::Relaxed)))?;
        }
        Ok(tiles)
    };
    let fill = || redis::fill(third, settings, sink);
    let (rounds, (tiles, ())) = alongside(hog, || alongside(multiply, fill))?;

    sink.fact("filled_bytes", 3 * third)?;
    sink.fact("pinned_bytes", third)?;
    sink.fact("memhog_rounds", rounds)?;
    sink.fact("tiles_checked", tiles)
}
