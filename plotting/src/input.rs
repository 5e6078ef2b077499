//! A figure's argument: `LABEL:FILE[:FILE2][:FREQ]`, or just `FILE`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use crate::Run;

/// The range is wide enough for any processor, and narrow enough to catch MHz and Hz.
const PLAUSIBLE_KHZ: RangeInclusive<f64> = 1e5..=1e8;

#[derive(Clone, Debug, PartialEq, derive_new::new)]
pub struct Input {
    #[new(into)]
    pub label: String,
    #[new(into)]
    pub file: PathBuf,
    /// A file of nonlocal accesses. If there is one, `file` holds the local accesses.
    #[new(default)]
    pub nonlocal_file: Option<PathBuf>,
    /// The cycle counter's rate. Without it, the run's summary is asked.
    #[new(default)]
    pub tsc_khz: Option<f64>,
}

impl Input {
    /// Parses an argument. A bare `FILE` takes its run's label, if the run has one.
    pub(crate) fn labelled(arg: &str) -> Result<Self> {
        let mut input: Self = arg.parse()?;
        if !arg.contains(':')
            && let Ok(run) = Run::of(&input.file)
            && let Some(label) = run.label()
        {
            input.label = label.into();
        }
        Ok(input)
    }

    /// One input for each file.
    pub(crate) fn split(&self) -> Vec<Self> {
        let Some(nonlocal) = &self.nonlocal_file else {
            return vec![self.clone()];
        };
        let part = |kind, file| Self {
            tsc_khz: self.tsc_khz,
            ..Self::new(format!("{}-{kind}", self.label), file)
        };
        vec![part("local", &self.file), part("nonlocal", nonlocal)]
    }
}

impl FromStr for Input {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let fields: Vec<_> = text.split(':').collect();
        let (label, file, second, freq) = match fields[..] {
            [file] => {
                let stem = Path::new(file).file_stem().and_then(|stem| stem.to_str());
                (stem.unwrap_or(file), file, "", "")
            }
            [label, file] => (label, file, "", ""),
            [label, file, last] if is_numeric(last) => (label, file, "", last),
            [label, file, second] => (label, file, second, ""),
            [label, file, second, freq] => (label, file, second, freq),
            _ => bail!("{text} is not LABEL:FILE[:FILE2][:FREQ]; no part may hold a colon"),
        };
        ensure!(!file.is_empty(), "`{text}` names no file; write LABEL:FILE");
        Ok(Self {
            nonlocal_file: (!second.is_empty()).then(|| second.into()),
            tsc_khz: (!freq.is_empty()).then(|| parse_khz(freq)).transpose()?,
            ..Self::new(label, file)
        })
    }
}

fn is_numeric(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_digit() || ".,-+eE".contains(c))
}

fn parse_khz(text: &str) -> Result<f64> {
    let khz = text.parse().ok().filter(|khz| PLAUSIBLE_KHZ.contains(khz));
    khz.with_context(|| format!("FREQ is in kHz, such as 3500000 for 3.5 GHz, not {text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        let parse = |text: &str| text.parse::<Input>().unwrap();
        assert_eq!(parse("runs/a.out"), Input::new("a", "runs/a.out"));
        assert_eq!(parse("1 TiB:a.out"), Input::new("1 TiB", "a.out"));
        assert_eq!(parse("x:a::3500000"), parse("x:a:3.5e6"));
        assert_eq!(
            parse("x:a:b:3500000").split()[1],
            parse("x-nonlocal:b:3500000")
        );
        assert_eq!(parse("x:a:b").split()[0], parse("x-local:a"));
    }

    #[test]
    fn doubtful_arguments_are_refused() {
        for text in [
            "",
            "x:",
            "x:a:3500",
            "x:a:0",
            "x:a:3,5",
            "x:a::nan",
            "v:w:x:y:z",
        ] {
            assert!(text.parse::<Input>().is_err(), "{text}");
        }
    }
}
