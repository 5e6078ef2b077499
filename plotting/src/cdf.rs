//! Distributions of times, and drawing them over one another.

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use crate::chart::{Axis, Chart, Mark, Scale, Series};

const SIGNIFICANT_DIGITS: u8 = 3;

/// Any number of measurements, in constant space and to three significant digits.
pub struct Distribution {
    label: String,
    ticks: Histogram<u64>,
    ticks_per_second: f64,
}

impl Distribution {
    /// An empty distribution of times that are counted in ticks, such as cycles.
    pub fn new(label: impl Into<String>, ticks_per_second: f64) -> Self {
        Self {
            label: label.into(),
            ticks: Histogram::new(SIGNIFICANT_DIGITS).expect("the precision is in range"),
            ticks_per_second,
        }
    }

    /// Counts `count` measurements of `ticks`. Zero has no place on a log axis, and is left out.
    pub fn record(&mut self, ticks: u64, count: u64) -> Result<()> {
        if ticks > 0 {
            let recorded = self.ticks.record_n(ticks, count);
            ensure!(recorded.is_ok(), "{ticks} is too large to be a time");
        }
        Ok(())
    }

    /// The time that this fraction of the measurements do not exceed.
    pub fn seconds_at(&self, quantile: f64) -> f64 {
        self.seconds(self.ticks.value_at_quantile(quantile))
    }

    pub fn mean_seconds(&self) -> f64 {
        self.ticks.mean() / self.ticks_per_second
    }

    pub fn count(&self) -> u64 {
        self.ticks.len()
    }

    /// Only the measurements that are longer than this.
    pub fn above(&self, seconds: f64) -> Result<Self> {
        let mut longer = Self::new(&self.label, self.ticks_per_second);
        for step in self.ticks.iter_recorded() {
            if self.seconds(step.value_iterated_to()) > seconds {
                longer.record(step.value_iterated_to(), step.count_at_value())?;
            }
        }
        Ok(longer)
    }

    fn seconds(&self, ticks: u64) -> f64 {
        ticks as f64 / self.ticks_per_second
    }

    /// The corners of the staircase: time in units of `unit_seconds`, against percent.
    fn staircase(&self, unit_seconds: f64) -> Series {
        let mut below = 0.0;
        let corners = self.ticks.iter_recorded().flat_map(|step| {
            let time = self.seconds(step.value_iterated_to()) / unit_seconds;
            let foot = std::mem::replace(&mut below, step.percentile());
            [(time, foot), (time, below)]
        });
        Series::new(&self.label, corners)
    }
}

/// How much of a CDF's height goes to its slowest measurements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Tail {
    Linear,
    CloseToOne,
}

/// Draws CDFs over one another. The axes read "`quantity` (unit)" and "% of `population`".
pub fn cdfs(all: &[Distribution], quantity: &str, population: &str, tail: Tail) -> Result<Chart> {
    for Distribution { label, ticks, .. } in all {
        ensure!(!ticks.is_empty(), "{label} has no times above zero");
    }
    let (unit, unit_seconds) = match all.first().map(|first| first.seconds_at(0.9)) {
        Some(1e-3..) => ("ms", 1e-3),
        _ => ("µs", 1e-6),
    };
    let scale = match tail {
        Tail::Linear => Scale::Percent,
        Tail::CloseToOne => Scale::Nines,
    };
    let x = Axis::new(format!("{quantity} ({unit})"), Scale::Log);
    let y = Axis::new(format!("% of {population}"), scale);
    let series = all.iter().map(|times| times.staircase(unit_seconds));
    Ok(Chart::new(x, y, Mark::Lines, series.collect()))
}
