//! A time that was sampled at several sizes, as a power of the size.

use formats::summary::Clock;
use serde::Serialize;

/// A time is said to grow only if its power is surely above this. A whole run can be twice as slow
/// as the next on a busy host, which over a tenfold range of sizes looks like a power of 0.3.
const LEAST_GROWTH: f64 = 1.0 / 3.0;
/// Standard errors, for 95% confidence.
const Z: f64 = 1.96;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub size: f64,
    pub seconds: f64,
    pub sample_seconds: f64,
    pub clock: Clock,
}

impl Point {
    /// Half a sample more, so that none at all still has a logarithm.
    fn samples(self) -> f64 {
        self.seconds / self.sample_seconds + 0.5
    }

    fn logarithms(self) -> (f64, f64) {
        (self.size.ln(), (self.samples() * self.sample_seconds).ln())
    }

    /// From the count of samples, and from how much runs vary on that clock.
    fn weight(self) -> f64 {
        let noise: f64 = match self.clock {
            Clock::Counted => 0.03,
            Clock::Hardware | Clock::Nested => 0.1,
            Clock::Emulated => 0.25,
        };
        (self.samples().recip() + noise.powi(2)).recip()
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Trend {
    pub power: f64,
    /// With 95% confidence.
    pub power_margin: f64,
    pub grows: bool,
    /// The largest size and its mean time, from which projections start.
    #[serde(skip)]
    last: (f64, f64),
}

/// An estimate, and the ends of its interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Projection {
    pub low: f64,
    pub value: f64,
    pub high: f64,
}

impl Trend {
    /// By weighted least squares on logarithms. It takes two sizes.
    pub fn fit(points: &[Point]) -> Option<Self> {
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            let weighted = |point: &Point| {
                let (x, y) = point.logarithms();
                point.weight() * term(x, y)
            };
            points.iter().map(weighted).sum()
        };
        let largest = points.iter().map(|it| it.size).reduce(f64::max)?;
        points.iter().find(|it| it.size < largest)?;
        let total = sum(&|_, _| 1.0);
        let (mean_x, mean_y) = (sum(&|x, _| x) / total, sum(&|_, y| y) / total);
        let spread = sum(&|x, _| (x - mean_x).powi(2));
        let power = sum(&|x, y| (x - mean_x) * (y - mean_y)) / spread;

        // Points that stray further than their weights allow for widen the margin.
        let misfit = sum(&|x, y| (y - mean_y - power * (x - mean_x)).powi(2));
        let excess = (misfit / (points.len() as f64 - 2.0).max(1.0)).max(1.0);
        let power_margin = Z * (excess / spread).sqrt();
        let at_largest = points.iter().filter(|it| it.size == largest);
        Some(Self {
            power,
            power_margin,
            grows: power - power_margin > LEAST_GROWTH,
            last: (
                largest,
                crate::statistics::mean(at_largest.map(|it| it.seconds)),
            ),
        })
    }

    pub fn last_seconds(self) -> f64 {
        self.last.1
    }

    pub fn seconds_at(self, size: f64) -> Option<Projection> {
        self.project(|power| self.last.1 * (size / self.last.0).powf(power))
    }

    pub fn size_for(self, seconds: f64) -> Option<Projection> {
        self.project(|power| self.last.0 * (seconds / self.last.1).powf(power.recip()))
    }

    fn project(self, with_power: impl Fn(f64) -> f64) -> Option<Projection> {
        let [a, value, b] =
            [-1.0, 0.0, 1.0].map(|side| with_power(self.power + side * self.power_margin));
        let (low, high) = (a.min(b), a.max(b));
        self.grows.then_some(Projection { low, value, high })
    }

    pub fn describe(self) -> String {
        format!("{:.2} ± {:.2}", self.power, self.power_margin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(clock: Clock, samples: [f64; 3]) -> Trend {
        let point = |(size, samples): (f64, f64)| Point {
            size,
            seconds: samples / 1e3,
            sample_seconds: 1e-3,
            clock,
        };
        let points = [4.0, 16.0, 64.0].into_iter().zip(samples).map(point);
        Trend::fit(&points.collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_quadratic_time_is_projected_both_ways() {
        let trend = fit(Clock::Counted, [1e3, 16e3, 256e3]);
        let time = trend.seconds_at(640.0).unwrap();
        assert!((time.value / 25_600.0 - 1.0).abs() < 0.001, "{time:?}");
        assert!(time.low < time.value * 0.99 && time.high < time.value * 1.2);
        assert!((trend.size_for(1024.0).unwrap().value - 128.0).abs() < 0.1);
    }

    #[test]
    fn growth_needs_more_than_chance_could_give() {
        let grows = |clock, samples| fit(clock, samples).grows;
        assert!(grows(Clock::Counted, [0.0, 20.0, 80.0]));
        assert!(!grows(Clock::Counted, [0.0, 1.0, 3.0]));
        assert!(grows(Clock::Counted, [1e3, 2e3, 4e3]));
        assert!(!grows(Clock::Emulated, [1e3, 2e3, 4e3]));
        assert!(!grows(Clock::Counted, [1e3, 90e3, 9e3]));
    }
}
