//! The benchmark's random, sparse, symmetric matrix.

use std::ops::Range;

use anyhow::Result;
use formats::workload::CgClass;

/// Rows made between two reports.
const BATCH: usize = 1 << 14;

/// In compressed rows.
pub struct Sparse {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Sparse {
    /// The sum of n outer products of sparse vectors, shifted along its diagonal. `report` is
    /// called now and then.
    pub fn generate(class: CgClass, mut report: impl FnMut() -> Result<()>) -> Result<Sparse> {
        let problem = class.problem();
        let mut random = Random::new();
        let vectors: Vec<_> = (0..problem.rows).map(|i| random.vector(i, class)).collect();

        // The vectors that reach each row.
        let mut reaching = vec![Vec::new(); vectors.len()];
        for (i, vector) in (0u32..).zip(&vectors) {
            for &(row, value) in vector {
                reaching[row as usize].push((i, value));
            }
        }

        let most = vectors.iter().map(|vector| vector.len().pow(2)).sum();
        let mut matrix = Sparse {
            starts: vec![0],
            columns: Vec::with_capacity(most),
            values: Vec::with_capacity(most),
        };
        for (row, reaching) in (0..).zip(reaching) {
            let mut terms = vec![(row, 0.1 - problem.shift)];
            for (i, value) in reaching {
                let scale = 0.1f64.powf(f64::from(i) / f64::from(problem.rows)) * value;
                terms.extend((vectors[i as usize].iter()).map(|&(column, v)| (column, scale * v)));
            }
            terms.sort_unstable_by_key(|&(column, _)| column);
            for same in terms.chunk_by(|a, b| a.0 == b.0) {
                matrix.columns.push(same[0].0);
                matrix.values.push(same.iter().map(|term| term.1).sum());
            }
            matrix.starts.push(matrix.values.len());
            if matrix.starts.len().is_multiple_of(BATCH) {
                report()?;
            }
        }
        Ok(matrix)
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + size_of_val(&self.columns[..])
    }

    /// Sets `out` to the rows of the product with `x` from `first` on.
    pub fn multiply(&self, x: &[f64], first: usize, out: &mut [f64]) {
        for (sum, ends) in out.iter_mut().zip(self.starts[first..].windows(2)) {
            let row: Range<usize> = ends[0]..ends[1];
            let terms = self.values[row.clone()].iter().zip(&self.columns[row]);
            *sum = terms
                .map(|(value, &column)| value * x[column as usize])
                .sum();
        }
    }
}

/// The NAS benchmarks' linear congruential generator.
struct Random(u64);

impl Random {
    const BITS: u32 = 46;

    fn new() -> Self {
        let mut random = Self(314_159_265);
        random.next();
        random
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(5u64.pow(13)) % (1 << Self::BITS);
        self.0
    }

    /// Positions and values, with a half at position `i`.
    fn vector(&mut self, i: u32, class: CgClass) -> Vec<(u32, f64)> {
        let problem = class.problem();
        let position_bits = problem.rows.next_power_of_two().ilog2();
        let mut vector: Vec<(u32, f64)> = Vec::with_capacity(problem.entries + 1);
        while vector.len() < problem.entries {
            let value = self.next() as f64 / (1u64 << Self::BITS) as f64;
            let position = u32::try_from(self.next() >> (Self::BITS - position_bits));
            let position = position.expect("it has no more bits than the rows");
            if position < problem.rows && vector.iter().all(|entry| entry.0 != position) {
                vector.push((position, value));
            }
        }
        vector.retain(|entry| entry.0 != i);
        vector.push((i, 0.5));
        vector
    }
}
