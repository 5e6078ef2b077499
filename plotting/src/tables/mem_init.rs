//! Table 4: the time to initialise and free `struct page`s at boot.

use std::collections::HashMap;
use std::str::FromStr;

use anyhow::{Context, Result};
use formats::lines::NotData;

use super::HeadedCells;
use crate::run::NamedRun;
use crate::{Cell, Input, Remarks};

pub struct Boot {
    pub threads: f64,
    pub chunks: f64,
    /// How long the boot waited for both parts.
    pub seconds: f64,
    /// Initialisation's share of that. The two alternate every 4 MiB, in every thread.
    pub init_share: f64,
}

struct Counter(String, u64);

impl FromStr for Counter {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        let (name, value) = line.split_once(char::is_whitespace).ok_or(NotData)?;
        let value = value.trim().parse().or(Err(NotData))?;
        Ok(Counter(name.into(), value))
    }
}

pub fn boot(data: &Input, remarks: &mut Remarks) -> Result<Boot> {
    const NAMES: [&str; 5] = ["threads", "chunks", "init_ns", "free_ns", "elapsed_ns"];

    remarks.summary(&data.file)?;
    let mut counters = HashMap::new();
    remarks.each_line(&data.file, |Counter(name, value)| {
        counters.extend(NAMES.contains(&&*name).then_some((name, value as f64)));
        Ok(())
    })?;
    let get = |name: &str| {
        let file = data.file.display();
        (counters.get(name).copied())
            .with_context(|| format!("{file} has no {name}; is it from exp00006?"))
    };
    Ok(Boot {
        threads: get("threads")?,
        chunks: get("chunks")?,
        seconds: get("elapsed_ns")? / 1e9,
        init_share: get("init_ns")? / (get("init_ns")? + get("free_ns")?),
    })
}

pub fn rows(named: &NamedRun, remarks: &mut Remarks) -> Result<Vec<HeadedCells>> {
    let (run, boot) = (&named.run, boot(&named.data, remarks)?);
    let kind = run.params.get("no_ktask").map(|off| match off.as_bool() {
        Some(true) => "no ktask".into(),
        _ => "padata".into(),
    });
    let seconds = |share: f64| Cell::number(boot.seconds * share, 3);
    Ok(vec![vec![
        ("Run", named.row_name(kind)),
        ("Cores", Cell::number(run.cores(), 0)),
        ("Threads", Cell::number(boot.threads, 0)),
        ("Memory (GiB)", Cell::number(run.number("vm_size"), 1)),
        ("Chunks", Cell::number(boot.chunks, 0)),
        ("Init time (s)", seconds(boot.init_share)),
        ("Free time (s)", seconds(1.0 - boot.init_share)),
    ]])
}
