//! Printing records that need not have the same keys.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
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

/// An apostrophe tells a spreadsheet that what would be a formula is text.
fn inert(text: &str) -> String {
    let body = text.trim();
    let is_number = || (body.strip_suffix('%').unwrap_or(body).parse()).is_ok_and(f64::is_finite);
    if (text.starts_with(['\t', '\r']) || body.starts_with(['=', '+', '-', '@'])) && !is_number() {
        format!("'{text}")
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay_numbers() {
        for formula in [
            "=1+1", "+A1", "-1-1", "@SUM(A1)", " =1", "\tx", "-inf", "--stock",
        ] {
            assert_eq!(inert(formula), format!("'{formula}"));
        }
        for plain in ["-5", "+3", "-1.5e-3", "-2.5%", "a=b", ""] {
            assert_eq!(inert(plain), plain);
        }
    }
}
