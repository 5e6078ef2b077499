//! Questions that take many runs to answer.

pub mod compare;
mod metric;
pub mod scale;
mod statistics;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use formats::summary::{self, Outcome, Summary};

use crate::error::usage;
use crate::{cli, exp, ui};

/// A run that completed.
struct Sample {
    summary: Summary,
    out: PathBuf,
}

impl Sample {
    fn take(experiment: &exp::Command) -> Result<Self> {
        let run = experiment.request().execute()?;
        let out = run.file("out");
        let summary = run.summary;
        Ok(Self { summary, out })
    }

    fn all_in(dir: &Path) -> Result<Vec<Self>> {
        let entries = fs::read_dir(dir).map_err(|error| {
            let dir = dir.display();
            usage(format_args!("{dir} is not a folder of results: {error}"))
        })?;
        let mut samples = Vec::new();
        for entry in entries {
            let path = entry?.path();
            if path.extension() != Some(summary::EXTENSION.as_ref()) {
                continue;
            }
            let text = fs::read(&path).with_context(|| path.display().to_string())?;
            let out = path.with_extension("out");
            match serde_json::from_slice::<Summary>(&text) {
                Ok(summary) if summary.outcome == Outcome::Completed => {
                    samples.push(Self { summary, out });
                }
                _ => ui::warn(format_args!("{} is not a completed run", path.display())),
            }
        }
        Ok(samples)
    }
}

/// The experiment that `line` asks for once `value` stands in it for `blank`.
fn fill_in(line: &[String], blank: &str, value: &str) -> Result<exp::Command> {
    if !line.iter().any(|word| word.contains(blank)) {
        return Err(usage(format_args!(
            "write {blank} in the experiment's command line where the runs should differ"
        )));
    }
    cli::experiment(line.iter().map(|word| word.replace(blank, value)))
}

/// Four significant digits, without an exponent.
fn rounded(value: f64) -> String {
    let decimals = [1000.0, 100.0, 10.0, 1.0, 0.1, 0.01, 0.001].iter();
    let decimals = decimals.take_while(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}
