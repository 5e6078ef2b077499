//! A dense matrix multiplication in the style of map-reduce, on data whose product is known.
//!
//! `map` multiplies two tiles and `reduce` sums the results for one tile of the product. Neither
//! looks at the values, which are zero but for one in each row of A and each column of B.

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use formats::workload::Matrix;

use crate::cores;
use crate::memory::{self, Mapping};
use crate::sink::Sink;

const SIDE: usize = 64;
const TILE_BYTES: usize = size_of::<Tile>();
const BATCH_BYTES: usize = 64 << 20;

type Tile = [[u32; SIDE]; SIDE];

pub fn run(settings: &Matrix, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(settings.size, sink)?;
    let mut product = Product::new(total_bytes, |done| sink.progress(done, total_bytes))?;
    let (start, threads) = (Instant::now(), thread::available_parallelism()?.get());
    let checked = product.compute(threads, |_| {
        sink.progress(total_bytes, total_bytes)?;
        Ok(start.elapsed() < settings.duration)
    })?;

    let (dimension, tiles) = (product.across * SIDE, product.across.pow(2));
    let line =
        format!("{dimension} x {dimension}: {checked} of {tiles} tiles computed and correct");
    sink.append("out", [line])?;
    sink.fact("filled_bytes", 3 * tiles * TILE_BYTES)?;
    sink.fact("dimension", dimension)?;
    sink.fact("tiles", tiles)?;
    sink.fact("tiles_checked", checked)
}

/// A, B and their product. B's tiles are stored by columns and the others' by rows, so that each
/// tile of the product comes from two runs of memory.
pub struct Product {
    memory: Mapping,
    /// Tiles along a side.
    across: usize,
}

impl Product {
    /// The largest that fits in `bytes`. `report` hears how many of them have been touched.
    pub fn new(bytes: u64, mut report: impl FnMut(u64) -> Result<()>) -> Result<Product> {
        let across = (usize::try_from(bytes)? / 3 / TILE_BYTES).isqrt();
        ensure!(across > 0, "there is too little memory for three matrices");
        let mut memory = Mapping::new((3 * across * across * TILE_BYTES) as u64, false)?;
        let mut done = 0;
        for batch in memory.bytes().chunks_mut(BATCH_BYTES) {
            memory::touch(batch, 0);
            done += batch.len() as u64;
            report(done)?;
        }

        let mut product = Product { memory, across };
        let [a, b, _] = product.matrices();
        for index in 0..across * SIDE {
            // Row i of A meets column j of B only where i and j are at the same place in a tile.
            let (strip, place) = (index / SIDE * across, index % SIDE);
            let meeting = place * across;
            a[strip + meeting / SIDE][place][meeting % SIDE] = a_value(index);
            b[strip + meeting / SIDE][meeting % SIDE][place] = b_value(index);
        }
        Ok(product)
    }

    /// Computes and checks tiles, `threads` at a time, until all are done or `go_on`, which hears
    /// their number, says no. Returns that number.
    pub fn compute(
        &mut self,
        threads: usize,
        mut go_on: impl FnMut(usize) -> Result<bool>,
    ) -> Result<usize> {
        let across = self.across;
        let [a, b, c] = self.matrices();
        let (a, b) = (&*a, &*b);
        let task = |(index, tile): (usize, &mut Tile)| {
            let (row, column) = (index / across, index % across);
            let pairs = a[row * across..][..across]
                .iter()
                .zip(&b[column * across..]);
            pairs.map(map).for_each(|part| reduce(tile, &part));
            ensure!(
                *tile == answer(row, column),
                "tile {row}, {column} of the product is wrong"
            );
            Ok(())
        };

        let mut done = 0;
        for batch in c.chunks_mut(threads) {
            let tasks = (done..).zip(batch);
            done += match threads {
                1 => tasks.map(task).collect::<Result<Vec<()>>>()?.len(),
                _ => cores::in_parallel(tasks, task)?.len(),
            };
            if !go_on(done)? {
                break;
            }
        }
        Ok(done)
    }

    fn matrices(&mut self) -> [&mut [Tile]; 3] {
        // SAFETY: any bytes are a valid tile.
        let (_, tiles, _) = unsafe { self.memory.bytes().align_to_mut::<Tile>() };
        let (a, rest) = tiles.split_at_mut(self.across.pow(2));
        let (b, c) = rest.split_at_mut(a.len());
        [a, b, c]
    }
}

fn map((a, b): (&Tile, &Tile)) -> Tile {
    let mut product = [[0u32; SIDE]; SIDE];
    for (sums, factors) in product.iter_mut().zip(a) {
        for (factor, row) in factors.iter().zip(b) {
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum = sum.wrapping_add(factor.wrapping_mul(*value));
            }
        }
    }
    product
}

fn reduce(sum: &mut Tile, part: &Tile) {
    for (sum, value) in sum.as_flattened_mut().iter_mut().zip(part.as_flattened()) {
        *sum = sum.wrapping_add(*value);
    }
}

fn answer(row: usize, column: usize) -> Tile {
    let mut tile = [[0; SIDE]; SIDE];
    for (place, values) in tile.iter_mut().enumerate() {
        values[place] = a_value(row * SIDE + place) * b_value(column * SIDE + place);
    }
    tile
}

fn a_value(row: usize) -> u32 {
    u32::try_from(row % 251).expect("it is small") + 1
}

fn b_value(column: usize) -> u32 {
    u32::try_from(column % 241).expect("it is small") + 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_product_is_right_unless_a_value_is_lost() {
        let product = || Product::new(2 << 20, |_| Ok(())).unwrap();
        assert_eq!(product().compute(1, |_| Ok(true)).unwrap(), 36);
        assert_eq!(product().compute(5, |done| Ok(done < 7)).unwrap(), 10);

        let mut spoiled = product();
        spoiled.matrices()[1][35] = [[0; SIDE]; SIDE];
        assert!(spoiled.compute(1, |_| Ok(true)).is_err());
    }
}
