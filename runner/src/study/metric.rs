//! One number from each run.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use formats::program::EXIT_STATUS;
use regex::bytes::Regex;
use serde_json::Value;

use super::Sample;
use crate::error::usage;

pub const SECONDS: &str = "seconds";
/// A longer line is searched in pieces.
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    /// Finds it in `.out`. Without one, it is in the summary.
    pattern: Option<Regex>,
}

impl FromStr for Metric {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((name, pattern)) = text.split_once('=') else {
            return Ok(Self::named(text));
        };
        let pattern = Regex::new(pattern)?;
        ensure!(
            pattern.captures_len() == 2,
            r"put one pair of parentheses around the number, as in 'tps=tps = ([0-9.]+)'"
        );
        let (name, pattern) = (name.into(), Some(pattern));
        Ok(Self { name, pattern })
    }
}

impl Metric {
    fn named(name: &str) -> Self {
        let (name, pattern) = (name.into(), None);
        Self { name, pattern }
    }

    /// The time, and every number that the workload reported.
    pub(super) fn all_of(sample: &Sample) -> Vec<Self> {
        let facts = (sample.summary.workload.iter())
            .filter(|(name, value)| {
                value.is_number() && ![SECONDS, EXIT_STATUS].contains(&name.as_str())
            })
            .map(|(name, _)| name.as_str());
        Vec::from_iter([SECONDS].into_iter().chain(facts).map(Self::named))
    }

    pub(super) fn of(&self, sample: &Sample) -> Result<f64> {
        let value = match &self.pattern {
            Some(pattern) => last_match(pattern, sample),
            None => self.in_summary(sample),
        };
        value.map_err(|error| {
            let run = sample.out.with_extension("*");
            usage(format_args!(
                "no {} in {}: {error:#}",
                self.name,
                run.display()
            ))
        })
    }

    fn in_summary(&self, sample: &Sample) -> Result<f64> {
        let summary = &sample.summary;
        let mut numbers: serde_json::Map<_, _> =
            serde_json::from_value(serde_json::json!(summary))?;
        numbers.insert(SECONDS.into(), summary.guest_seconds.into());
        numbers.extend(summary.workload.clone());
        numbers.retain(|_, value| value.is_number());
        numbers
            .get(&self.name)
            .and_then(Value::as_f64)
            .with_context(|| {
                let names = Vec::from_iter(numbers.keys().map(String::as_str));
                format!("choose from {}, or write NAME=REGEX", names.join(", "))
            })
    }
}

fn last_match(pattern: &Regex, sample: &Sample) -> Result<f64> {
    let mut out = BufReader::new(File::open(&sample.out)?);
    let (mut line, mut last) = (Vec::new(), None);
    while (&mut out)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)?
        > 0
    {
        let found = pattern.captures(line.trim_ascii_end());
        if let Some(number) = found.and_then(|found| found.get(1)) {
            last = Some(String::from_utf8_lossy(number.as_bytes()).into_owned());
        }
        line.clear();
    }
    let text = last.with_context(|| format!("no line of .out matches {pattern}"))?;
    let number = text.trim().parse().ok().filter(|n: &f64| n.is_finite());
    number.with_context(|| format!("{text:?} is not a number"))
}

#[cfg(test)]
mod tests {
    use formats::summary::Summary;

    use super::*;

    #[test]
    fn a_metric_comes_from_the_summary_or_the_last_matching_line() {
        let out = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&out, b"tps = 1\r\n\xff\ntps = 2.5\r\ndone\n").unwrap();
        let mut sample = Sample {
            summary: Summary {
                guest_seconds: 7.0,
                ..Summary::default()
            },
            out: out.path().into(),
        };
        let of = |text: &str, sample: &Sample| text.parse::<Metric>().unwrap().of(sample);
        assert_eq!(of("tps=^tps = (.*)$", &sample).unwrap(), 2.5);
        assert_eq!(of("seconds", &sample).unwrap(), 7.0);
        sample.summary.workload.insert(SECONDS.into(), 6.into());
        assert_eq!(of("seconds", &sample).unwrap(), 6.0);

        let unknown = of("secs", &sample).unwrap_err().to_string();
        assert!(unknown.contains("wall_seconds"), "{unknown}");
        assert!(of("word=(done)", &sample).is_err());
        assert!("tps=tps".parse::<Metric>().is_err());
    }
}
