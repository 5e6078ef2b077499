//! Means, medians, growth rates and confidence intervals.

use std::borrow::Borrow;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

const CONFIDENCE: f64 = 0.95;

/// The mean is NaN if there are no values.
pub fn mean(values: impl IntoIterator<Item: Borrow<f64>>) -> f64 {
    values.mean()
}

/// The median is NaN if there are no values.
pub fn median(values: &[f64]) -> f64 {
    Data::new(values.to_vec()).median()
}

/// How many standard errors make a margin; `None` with no degrees of freedom.
fn critical_value(freedom: f64) -> Option<f64> {
    let t = StudentsT::new(0.0, 1.0, freedom).ok()?;
    Some(t.inverse_cdf(0.5 + CONFIDENCE / 2.0))
}

/// A value with 95% confidence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub margin: f64,
}

impl Estimate {
    /// The mean of two values or more.
    pub fn mean(values: &[f64]) -> Self {
        Self::new(values.mean(), &[values])
    }

    /// The mean of `b` less that of `a`, by Welch's method.
    pub fn difference(a: &[f64], b: &[f64]) -> Self {
        Self::new(b.mean() - a.mean(), &[a, b])
    }

    /// The k of the least-squares fit y = c·x^k. There is none unless all values are positive, and
    /// its margin is infinite for two points.
    pub fn power(points: &[(f64, f64)]) -> Option<Self> {
        let (xs, ys): (Vec<_>, Vec<_>) = points.iter().map(|(x, y)| (x.ln(), y.ln())).unzip();
        let value = xs.iter().covariance(ys.iter()) / xs.iter().variance();
        let unexplained = (ys.variance() / xs.variance() - value.powi(2)).max(0.0);
        let freedom = points.len() as f64 - 2.0;
        let margin = critical_value(freedom).map(|t| t * (unexplained / freedom).sqrt());
        let margin = margin.unwrap_or(f64::INFINITY);
        value.is_finite().then_some(Self { value, margin })
    }

    fn new(value: f64, groups: &[&[f64]]) -> Self {
        let of_mean = |group: &[f64]| group.variance() / group.len() as f64;
        let variance: f64 = groups.iter().map(|group| of_mean(group)).sum();
        let weights = groups
            .iter()
            .map(|g| of_mean(g).powi(2) / (g.len() - 1) as f64);
        // With no spread at all, the degrees of freedom are 0/0.
        let t = critical_value(variance.powi(2) / weights.sum::<f64>());
        let margin = t.unwrap_or(0.0) * variance.sqrt();
        Self { value, margin }
    }

    pub fn as_percent_of(self, base: f64) -> Self {
        Self {
            value: self.value / base.abs() * 100.0,
            margin: self.margin / base.abs() * 100.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_are_recovered() {
        for k in [0, 1, 2] {
            let points = [1.0, 4.0, 64.0].map(|x: f64| (x, 3.0 * x.powi(k)));
            assert!((Estimate::power(&points).unwrap().value - f64::from(k)).abs() < 1e-9);
        }
        assert_eq!(Estimate::power(&[(1.0, 0.0), (2.0, 1.0)]), None);
        assert_eq!(Estimate::power(&[(2.0, 1.0), (2.0, 3.0)]), None);
    }

    #[test]
    fn margins_follow_the_t_table() {
        // The standard errors are 1/√3 and √(2/3), with 2 and 4 degrees of freedom.
        let mean = Estimate::mean(&[1.0, 2.0, 3.0]);
        assert!((mean.margin - 4.303 / 3f64.sqrt()).abs() < 1e-3);
        let difference = Estimate::difference(&[1.0, 2.0, 3.0], &[6.0, 7.0, 8.0]);
        assert_eq!(difference.value, 5.0);
        assert!((difference.margin - 2.776 * (2.0f64 / 3.0).sqrt()).abs() < 1e-3);
        // The residuals are -1/6, 1/3 and -1/6, so the slope's standard error is √(1/12).
        let points =
            [(0.0, 0.0), (1.0, 1.5), (2.0, 2.0)].map(|(x, y): (f64, f64)| (x.exp(), y.exp()));
        assert!((Estimate::power(&points).unwrap().margin - 12.706 / 12f64.sqrt()).abs() < 1e-3);
        assert_eq!(Estimate::difference(&[1.0; 2], &[2.0; 2]).margin, 0.0);
    }
}
