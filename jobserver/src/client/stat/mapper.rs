//! Making rows, with the help of the user's programs.

use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result};

use super::Row;
use super::column::{Columns, Facts};
use crate::client::warn;

/// Mappers mostly wait for files.
const WORKERS_PER_CORE: usize = 4;

pub fn rows(jobs: &[Facts], columns: &Columns, mapper: Option<&str>) -> Result<Vec<Row>> {
    let has_programs = mapper.is_some() || columns.0.iter().any(|choice| choice.map.is_some());
    let workers = if has_programs {
        WORKERS_PER_CORE * thread::available_parallelism()?.get()
    } else {
        1
    };
    let next = AtomicUsize::new(0);
    let work = || {
        let mut rows = Vec::new();
        while let Some(facts) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            let id = facts.job.id;
            let row = row(facts, columns, mapper).with_context(|| format!("job {id}"));
            rows.push((
                id,
                row.inspect_err(|_| next.store(jobs.len(), Ordering::Relaxed)),
            ));
        }
        rows
    };
    let mut rows = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|thread| thread.join().expect("it does not panic"))
            .collect::<Vec<_>>()
    });
    rows.sort_by_key(|&(id, _)| id);
    rows.into_iter().map(|(_, row)| row).collect()
}

fn row(facts: &Facts, columns: &Columns, mapper: Option<&str>) -> Result<Row> {
    let mut row = Row::new();
    for choice in columns
        .0
        .iter()
        .filter(|column| column.is_shown || mapper.is_some())
    {
        let mut value = (choice.column.value)(facts).unwrap_or_default();
        if let Some(program) = &choice.map {
            let output = pipe(program, &value, facts)?;
            value = String::from_utf8_lossy(&output.stdout)
                .trim_end_matches(['\r', '\n'])
                .into();
        }
        row.insert(choice.column.heading.into(), value.into());
    }
    if let Some(program) = mapper {
        let output = pipe(program, &(serde_json::to_string(&row)? + "\n"), facts)?;
        row = serde_json::from_slice(&output.stdout)
            .with_context(|| format!("the mapper {program} must print one JSON object"))?;
        for choice in columns.0.iter().filter(|choice| !choice.is_shown) {
            row.remove(choice.column.heading);
        }
    }
    Ok(row)
}

fn pipe(program: &str, input: &str, facts: &Facts) -> Result<Output> {
    let mut command = Command::new(program);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run {program}"))?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let output = thread::scope(|scope| {
        // The mapper need not read its input.
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    })?;
    if !output.status.success() {
        warn(format_args!(
            "for job {}, {program} ended with {}",
            facts.job.id, output.status
        ));
    }
    Ok(output)
}
