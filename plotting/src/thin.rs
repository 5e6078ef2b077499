//! Keeping the look of any number of points in bounded space.

use std::collections::HashMap;

use crate::Series;

/// The grid has from half this many columns to this many, across the points so far.
const COLUMNS: f64 = 512.0;
/// Heights that share an exponent and this many leading bits are within 3%, and count as one.
const HEIGHT_BITS: u32 = 5;
const BUFFER: usize = 1 << 18;

/// A series that keeps only the highest point in each cell of a fine grid, so no spike is lost.
#[derive(Default)]
pub struct Thinned {
    points: Vec<(f64, f64)>,
    /// How many points the last thinning left.
    kept: usize,
}

impl Thinned {
    pub fn push(&mut self, x: f64, y: f64) {
        self.points.push((x, y));
        if self.points.len() == BUFFER + 2 * self.kept {
            self.thin();
        }
    }

    pub fn into_series(mut self, label: &str) -> Series {
        self.points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series::new(label, self.points)
    }

    fn thin(&mut self) {
        // A power of two, so that a cell of one grid lies within a cell of the next.
        let extent = self.points.iter().map(|point| point.0).fold(0.0, f64::max);
        let width = (extent / COLUMNS).log2().ceil().exp2();

        let mut cells = HashMap::new();
        for (x, y) in self.points.drain(..) {
            let row = y.to_bits() >> (f64::MANTISSA_DIGITS - 1 - HEIGHT_BITS);
            // A column's number leaves the low bits of its float free.
            let cell = (x / width).floor().to_bits() | row;
            let kept = cells.entry(cell).or_insert((x, y));
            if y > kept.1 {
                *kept = (x, y);
            }
        }
        self.points.extend(cells.into_values());
        self.kept = self.points.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spikes_and_dips_outlive_millions_of_neighbours() {
        let odd = [(3.0, 9e6), (777_777.0, 1.0), (1_500_001.0, 140.0)];
        let mut thinned = Thinned::default();
        for index in 0..3_000_000 {
            let x = f64::from(index);
            let usual = (x, 100.0 + f64::from(index % 20));
            let (x, y) = odd.into_iter().find(|point| point.0 == x).unwrap_or(usual);
            thinned.push(x, y);
        }
        let points = thinned.into_series("").points;
        assert!(odd.iter().all(|point| points.contains(point)));
        assert!(points.len() < 2 * BUFFER);
    }
}
