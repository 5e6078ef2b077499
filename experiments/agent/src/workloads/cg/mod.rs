//! The NAS CG benchmark: inverse power iteration, with conjugate gradients for each solution.

mod matrix;

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use formats::Size;
use formats::workload::{Cg, CgClass};

use self::matrix::Sparse;
use crate::cores;
use crate::sink::Sink;

const STEPS: usize = 25;
const TOLERANCE: f64 = 1e-10;
/// For |x - Az| over |x|. It is the only check of a run that is cut short.
const RESIDUAL_LIMIT: f64 = 1e-6;

pub fn run(settings: &Cg, sink: &mut Sink) -> Result<()> {
    let (class, problem) = (settings.class, settings.class.problem());
    let (rows, rounds) = (problem.rows, problem.iterations);
    let heading = format!(" NAS CG, class {class:?}\n Size: {rows}\n Iterations: {rounds}");
    sink.append("out", [heading])?;
    let matrix = Sparse::generate(class, || sink.progress(0, class.bytes()))?;
    sink.fact("class", format!("{class:?}"))?;
    sink.fact("filled_bytes", matrix.bytes())?;

    let start = Instant::now();
    let (mut iterations, mut verified) = (0u64, 0u64);
    'runs: while iterations == 0 || settings.repeat {
        sink.append("out", ["   iteration           ||r||                 zeta"])?;
        let mut solver = Solver::new(&matrix, thread::available_parallelism()?.get());
        for iteration in 1..=problem.iterations {
            let (residual, eigenvalue) = solver.iterate()?;
            let zeta = problem.shift + eigenvalue;
            iterations += 1;
            let line = format!("{iteration:9}       {residual:20.14e} {zeta:20.13}");
            sink.append("out", [line])?;
            sink.fact("zeta", zeta)?;
            // Progress counts the matrix as gone through once in a whole run.
            let share = class.bytes() / problem.iterations;
            sink.progress(share * iteration, share * problem.iterations)?;

            if iteration == problem.iterations {
                verify(zeta, problem.zeta, sink)?;
                verified += 1;
            }
            if start.elapsed() >= settings.duration {
                break 'runs;
            }
        }
    }
    if verified == 0 {
        sink.append("out", [" NO VERIFICATION PERFORMED"])?;
        sink.warn(format!(
            "time ran out after {iterations} of CG's {} iterations, so only their residuals were checked",
            problem.iterations
        ))?;
    }
    sink.fact("iterations", iterations)?;
    sink.fact("verified", verified > 0)
}

fn verify(zeta: f64, expected: f64, sink: &mut Sink) -> Result<()> {
    let error = (zeta - expected).abs() / expected;
    let is_right = error <= TOLERANCE;
    let verdict = if is_right { "SUCCESSFUL" } else { "FAILED" };
    let lines = format!(" VERIFICATION {verdict}\n Zeta is    {zeta:.13}\n Error is   {error:.3e}");
    sink.append("out", [lines])?;
    ensure!(is_right, "CG's zeta is {zeta}, not {expected}");
    Ok(())
}

/// Makes the matrix. Each call then does the first iteration in one thread, and checks its residual.
pub fn first_iteration(size: Size) -> Result<impl FnMut() -> Result<u64>> {
    let matrix = Sparse::generate(CgClass::within(size), || Ok(()))?;
    Ok(move || Solver::new(&matrix, 1).iterate().map(|_| STEPS as u64))
}

struct Solver<'a> {
    matrix: &'a Sparse,
    threads: usize,
    x: Vec<f64>,
}

impl<'a> Solver<'a> {
    fn new(matrix: &'a Sparse, threads: usize) -> Self {
        let x = vec![1.0; matrix.rows()];
        Self { matrix, threads, x }
    }

    /// Solves Az = x, and makes z the next x. Returns |x - Az| and the eigenvalue's estimate.
    fn iterate(&mut self) -> Result<(f64, f64)> {
        let zeros = || vec![0.0; self.x.len()];
        let (mut z, mut q, mut r, mut p) = (zeros(), zeros(), self.x.clone(), self.x.clone());
        let mut rho = dot(&r, &r);
        for _ in 0..STEPS {
            self.multiply(&p, &mut q)?;
            let alpha = rho / dot(&p, &q);
            add(&mut z, alpha, &p);
            add(&mut r, -alpha, &q);
            let previous = std::mem::replace(&mut rho, dot(&r, &r));
            (p.iter_mut().zip(&r)).for_each(|(p, r)| *p = r + rho / previous * *p);
        }

        self.multiply(&z, &mut q)?;
        add(&mut q, -1.0, &self.x);
        let residual = dot(&q, &q).sqrt();
        ensure!(
            residual <= RESIDUAL_LIMIT * dot(&self.x, &self.x).sqrt(),
            "CG does not converge: the residual is {residual:e}"
        );

        let (eigenvalue, length) = (1.0 / dot(&self.x, &z), dot(&z, &z).sqrt());
        self.x = z.iter().map(|z| z / length).collect::<Vec<_>>();
        Ok((residual, eigenvalue))
    }

    fn multiply(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        if self.threads == 1 {
            self.matrix.multiply(x, 0, out);
            return Ok(());
        }
        let rows = out.len().div_ceil(self.threads);
        let parts = out.chunks_mut(rows).enumerate();
        cores::in_parallel(parts, |(index, part)| {
            self.matrix.multiply(x, index * rows, part);
            Ok(())
        })
        .map(drop)
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(sum: &mut [f64], factor: f64, term: &[f64]) {
    (sum.iter_mut().zip(term)).for_each(|(sum, term)| *sum += factor * term);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_small_classes_give_the_published_values() {
        for (class, threads, published) in [
            (CgClass::S, 3, 8.5971775078648),
            (CgClass::W, 1, 10.362595087124),
            (CgClass::A, 1, 17.130235054029),
        ] {
            let matrix = Sparse::generate(class, || Ok(())).unwrap();
            let mut solver = Solver::new(&matrix, threads);
            let estimates: Vec<_> = (0..15).map(|_| solver.iterate().unwrap().1).collect();
            let zeta = class.problem().shift + estimates[14];
            assert!(
                (zeta / published - 1.0).abs() < TOLERANCE,
                "{class:?}: {zeta}"
            );
            assert_eq!(class.problem().zeta, published);
        }
    }
}
