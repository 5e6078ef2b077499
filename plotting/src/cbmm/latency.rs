//! Fault latencies, and the 101 percentiles that stand for them on a command line.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use hdrhistogram::Histogram;

use crate::text::quoted;

pub const POINTS: usize = 101;
const SIGNIFICANT_DIGITS: u8 = 3;

/// Which percentiles are taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spacing {
    Even,
    /// Evenly on a log scale, up to this many nines.
    Tail(f64),
}

impl Spacing {
    /// The percentage of faults that lie beyond each point.
    pub fn percent_slower(self) -> impl Iterator<Item = f64> {
        (0..POINTS).map(move |point| match self {
            Self::Even => 100.0 - point as f64,
            Self::Tail(nines) => 10f64.powf(2.0 - point as f64 * nines / 100.0),
        })
    }
}

impl FromStr for Spacing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let nines = text.parse().ok().filter(|&k| k > 0.0 && k <= 10.0);
        nines.map(Self::Tail).with_context(|| {
            let text = quoted(text);
            format!("K is a number of nines up to 10, such as 5 for 99.999%, not {text}")
        })
    }
}

/// Any number of latencies, in constant space and to three significant digits.
#[derive(Clone, Debug)]
pub struct Latencies {
    histogram: Histogram<u64>,
    least: u64,
    most: u64,
}

impl Default for Latencies {
    fn default() -> Self {
        Self {
            histogram: Histogram::new(SIGNIFICANT_DIGITS).expect("the precision is in range"),
            least: u64::MAX,
            most: 0,
        }
    }
}

impl Latencies {
    pub fn record(&mut self, latency: u64, count: u64) -> Result<()> {
        if count > 0 {
            let recorded = self.histogram.record_n(latency, count);
            ensure!(recorded.is_ok(), "{latency} is too large to be a latency");
            (self.least, self.most) = (self.least.min(latency), self.most.max(latency));
        }
        Ok(())
    }

    pub fn absorb(&mut self, other: &Self) {
        (self.histogram.add(&other.histogram)).expect("it grows to fit");
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The least and the greatest are exact, so that a threshold reads as it was given.
    pub fn at(&self, percentile: f64) -> u64 {
        if percentile >= 100.0 {
            return self.most;
        }
        let value = self.histogram.value_at_percentile(percentile);
        self.histogram.lowest_equivalent(value).max(self.least)
    }

    pub fn percentiles(&self, name: &str, spacing: Spacing) -> Percentiles {
        let values = (spacing.percent_slower()).map(|slower| self.at(100.0 - slower) as f64);
        Percentiles {
            label: format!("{name}({})", self.count()),
            values: values.collect(),
        }
    }
}

/// A label and a latency at each point of some [`Spacing`].
#[derive(Clone, Debug, PartialEq)]
pub struct Percentiles {
    pub label: String,
    pub values: Vec<f64>,
}

impl Percentiles {
    /// Reads any number of curves, each written `LABEL V0 ... V100`.
    pub fn from_words(words: &[String]) -> Result<Vec<Self>> {
        const FORM: &str = "give LABEL and 101 latencies for each curve, as `read-pftrace \
                            --cli-only` prints them";
        ensure!(!words.is_empty(), "nothing to draw; {FORM}");
        let curves = words.chunks(1 + POINTS).map(|words| {
            let latency = |word: &String| word.parse().ok().filter(|v| (0.0..1e20).contains(v));
            let values: Vec<_> = words[1..].iter().map_while(latency).collect();
            let (label, count) = (words[0].clone(), values.len());
            let name = quoted(&label);
            ensure!(count == POINTS, "{name} has {count} latencies; {FORM}");
            ensure!(
                values.is_sorted(),
                "{name} has a latency that falls; {FORM}"
            );
            Ok(Self { label, values })
        });
        curves.collect()
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label)?;
        (self.values.iter()).try_for_each(|value| write!(f, " {value}"))
    }
}

/// Reads the clock's rate from the value of `FREQ`, which may be empty.
pub fn parse_mhz(text: &str) -> Result<Option<f64>> {
    let mhz = (!text.is_empty()).then(|| {
        // The range is wide enough for any processor, and narrow enough to catch GHz and kHz.
        let mhz = text.parse().ok().filter(|mhz| (1e2..=1e5).contains(mhz));
        mhz.with_context(|| format!("FREQ is in MHz, such as 2600, not {}", quoted(text)))
    });
    mhz.transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_reaches_the_rare_faults_and_reads_back() {
        let mut latencies = Latencies::default();
        latencies.record(100_000, 9_995).unwrap();
        latencies.record(1 << 30, 5).unwrap();
        let tail = latencies.percentiles("all", Spacing::Tail(4.0));
        let (at_three_nines, at_four) = (tail.values[75], tail.values[100]);
        assert_eq!((at_three_nines, at_four), (1e5, f64::from(1 << 30)));

        let words: Vec<_> = tail.to_string().split(' ').map(String::from).collect();
        assert_eq!(words[0], "all(10000)");
        assert_eq!(Percentiles::from_words(&words).unwrap(), [tail]);
        assert!(Percentiles::from_words(&words[..POINTS]).is_err());
    }
}
