//! Latencies of page faults, from their percentiles.

use anyhow::{Result, ensure};

use crate::cbmm::latency::{Percentiles, Spacing};
use crate::{Axis, Chart, Mark, Scale, Series};

const MOST_CURVES: usize = 100;

/// The curves are in cycles, which `mhz` turns into time.
pub fn fault_cdf(curves: &[Percentiles], mhz: Option<f64>) -> Result<Chart> {
    let y = Axis::new("% of faults", Scale::Percent);
    draw(curves, Spacing::Even, mhz, y, |_, slower| 100.0 - slower)
}

/// With a rate for each curve, the height is the mean time between faults that are so slow.
pub fn fault_tails(
    curves: &[Percentiles],
    spacing: Spacing,
    mhz: Option<f64>,
    faults_per_ms: Option<&[f64]>,
) -> Result<Chart> {
    let Some(rates) = faults_per_ms else {
        let y = Axis::new("% of faults that are slower", Scale::Log);
        return draw(curves, spacing, mhz, y, |_, slower| slower);
    };
    ensure!(
        rates.len() == curves.len(),
        "there are {} rate(s) for {} curve(s); give one for each in SCALE",
        rates.len(),
        curves.len()
    );
    let y = Axis::new("Time between such faults (ms)", Scale::Log);
    draw(curves, spacing, mhz, y, |curve, slower| {
        100.0 / (slower * rates[curve])
    })
}

/// `height` is given a curve's index, and the percentage of its faults that are slower.
fn draw(
    curves: &[Percentiles],
    spacing: Spacing,
    mhz: Option<f64>,
    y: Axis,
    height: impl Fn(usize, f64) -> f64,
) -> Result<Chart> {
    ensure!(
        curves.len() <= MOST_CURVES,
        "there are over {MOST_CURVES} curves; pool some with --other-category"
    );
    let (unit, cycles) = mhz.map_or(("cycles", 1.0), |mhz| ("µs", mhz));
    let series = curves.iter().enumerate().map(|(index, curve)| {
        let points = curve.values.iter().zip(spacing.percent_slower());
        let points = points.map(|(x, slower)| (x / cycles, height(index, slower)));
        Series::new(&curve.label, points)
    });
    let x = Axis::new(format!("Fault latency ({unit})"), Scale::Log);
    Ok(Chart::new(x, y, Mark::Lines, series.collect()))
}
