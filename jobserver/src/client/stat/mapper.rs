//! Making records, with the help of the user's programs.

use std::thread;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::Record;
use super::column::{Choice, Facts};
use crate::client::warn;

/// Mappers mostly wait for files.
const WORKERS_PER_CORE: usize = 4;

pub fn records(jobs: &[Facts], choices: &[Choice], mapper: Option<&str>) -> Result<Vec<Record>> {
    let workers = WORKERS_PER_CORE * thread::available_parallelism()?.get();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers);
    let make =
        |facts| record(facts, choices, mapper).with_context(|| format!("job {}", facts.job.id));
    pool.build()?
        .install(|| jobs.par_iter().map(make).collect())
}

fn record(facts: &Facts, choices: &[Choice], mapper: Option<&str>) -> Result<Record> {
    let mut record = Record::new();
    for choice in choices.iter().filter(|it| it.is_shown || mapper.is_some()) {
        let mut value = (choice.column.value)(facts).unwrap_or_default();
        if let Some(program) = &choice.map {
            let output = pipe(program, value, facts)?;
            value = output.trim_end_matches(['\r', '\n']).into();
        }
        record.insert(choice.column.heading.into(), value.into());
    }
    if let Some(program) = mapper {
        let output = pipe(program, serde_json::to_string(&record)? + "\n", facts)?;
        record = serde_json::from_str(&output)
            .with_context(|| format!("the mapper {program} must print one JSON object"))?;
        for choice in choices.iter().filter(|choice| !choice.is_shown) {
            record.remove(choice.column.heading);
        }
    }
    Ok(record)
}

fn pipe(program: &str, input: String, facts: &Facts) -> Result<String> {
    let command = duct::cmd!(program).stdin_bytes(input).stdout_capture();
    let output = (command.unchecked().run()).with_context(|| format!("cannot run {program}"))?;
    let (id, status) = (facts.job.id, output.status);
    if !status.success() {
        warn(format_args!("for job {id}, {program} ended with {status}"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
