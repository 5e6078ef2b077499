//! Printing records that need not have the same keys.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use formats::spreadsheet::inert;
use serde_json::Value;

use super::Record;

pub fn csv(lines: impl Iterator<Item = Vec<String>>) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for cells in lines {
        writer.write_record(cells)?;
    }
    Ok(io::stdout().write_all(&writer.into_inner()?)?)
}

/// The cells of each line. Every key of any record is a column.
pub fn grid(records: &[Record], with_headings: bool) -> impl Iterator<Item = Vec<String>> {
    let keys: BTreeSet<_> = records.iter().flat_map(Record::keys).collect();
    let top = with_headings.then(|| keys.iter().map(|key| inert(key)).collect());
    let cells = move |record: &Record| keys.iter().map(|&key| cell(record.get(key))).collect();
    let lines = top.into_iter().chain(records.iter().map(cells));
    lines.filter(|cells: &Vec<_>| !cells.is_empty())
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => inert(text),
        Some(other) => other.to_string(),
    }
}
