//! One number from each run.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::iter::once;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use formats::program::EXIT_STATUS;
use itertools::Itertools;
use plotting::Run;
use regex::bytes::Regex;
use serde_json::Value;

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
    pub(super) fn all_of(run: &Run) -> Vec<Self> {
        let facts = run.summary.iter().flat_map(|summary| &summary.workload);
        let numbers = facts.filter_map(|(name, value)| value.is_number().then_some(name.as_str()));
        let others = numbers.filter(|name| ![SECONDS, EXIT_STATUS].contains(name));
        once(SECONDS).chain(others).map(Self::named).collect()
    }

    /// The unit that its name ends in. A metric with none is a unit of its own, or a count.
    pub(super) fn unit(&self) -> &str {
        let mut units = ["seconds", "bytes", "cycles", "per_second"].into_iter();
        match units.find(|unit| self.name.ends_with(unit)) {
            Some(unit) => unit,
            None if self.pattern.is_some() => &self.name,
            None => "count",
        }
    }

    pub(super) fn of(&self, run: &Run) -> Result<f64> {
        let value = match &self.pattern {
            Some(pattern) => last_match(pattern, run),
            None => self.in_summary(run),
        };
        let missing = || format!("no {} in {}", self.name, run.file("*").display());
        value.with_context(missing).map_err(usage)
    }

    fn in_summary(&self, run: &Run) -> Result<f64> {
        let summary = run.summary()?;
        let mut numbers: serde_json::Map<_, _> =
            serde_json::from_value(serde_json::json!(summary))?;
        numbers.insert(SECONDS.into(), summary.guest_seconds.into());
        numbers.extend(summary.workload.clone());
        numbers.retain(|_, value| value.is_number());
        let (number, names) = (numbers.get(&self.name), numbers.keys().join(", "));
        (number.and_then(Value::as_f64))
            .with_context(|| format!("choose from {names}, or write NAME=REGEX"))
    }
}

fn last_match(pattern: &Regex, run: &Run) -> Result<f64> {
    let mut out = BufReader::new(File::open(run.file("out"))?).take(MAX_LINE_BYTES);
    let (mut line, mut last) = (Vec::new(), None);
    while out.read_until(b'\n', &mut line)? > 0 {
        out.set_limit(MAX_LINE_BYTES);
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
        let dir = tempfile::tempdir().unwrap();
        let mut run = Run::of(&dir.path().join("run")).unwrap();
        std::fs::write(run.file("out"), b"tps = 1\r\n\xff\ntps = 2.5\r\ndone\n").unwrap();
        run.summary = Some(Summary {
            guest_seconds: 7.0,
            ..Summary::default()
        });
        let of = |text: &str, run: &Run| text.parse::<Metric>().unwrap().of(run);
        assert_eq!(of("tps=^tps = (.*)$", &run).unwrap(), 2.5);
        assert_eq!(of("seconds", &run).unwrap(), 7.0);
        run.summary
            .as_mut()
            .unwrap()
            .workload
            .insert(SECONDS.into(), 6.into());
        assert_eq!(of("seconds", &run).unwrap(), 6.0);

        let unknown = of("secs", &run).unwrap_err().to_string();
        assert!(unknown.contains("wall_seconds"), "{unknown}");
        assert!(of("word=(done)", &run).is_err());
        assert!("tps=tps".parse::<Metric>().is_err());
    }
}
