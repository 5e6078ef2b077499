//! Printing rows that need not have the same keys.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use serde_json::Value;

use super::Row;
use crate::client::print;

pub fn csv(rows: &[Row], with_headings: bool) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for cells in grid(rows, with_headings) {
        writer.write_record(cells.iter().map(|cell| cell.as_bytes()))?;
    }
    Ok(io::stdout().write_all(&writer.into_inner()?)?)
}

pub fn text(rows: &[Row], with_headings: bool) -> Result<()> {
    let flatten = |cell: &Cow<str>| cell.replace(char::is_control, " ");
    let line = |cells: Vec<_>| cells.iter().map(flatten).collect::<Vec<_>>().join("\t");
    print(grid(rows, with_headings).map(line))
}

/// Every key of any row is a column.
fn grid(rows: &[Row], with_headings: bool) -> impl Iterator<Item = Vec<Cow<'_, str>>> {
    let headings: BTreeSet<_> = rows.iter().flat_map(Row::keys).collect();
    let top = with_headings.then(|| headings.iter().map(|heading| inert(heading)).collect());
    let cells = move |row| {
        headings
            .iter()
            .map(|&heading| cell(row, heading))
            .collect::<Vec<_>>()
    };
    let lines = top.into_iter().chain(rows.iter().map(cells));
    lines.filter(|cells| !cells.is_empty())
}

fn cell<'a>(row: &'a Row, heading: &str) -> Cow<'a, str> {
    match row.get(heading) {
        None | Some(Value::Null) => "".into(),
        Some(Value::String(text)) => inert(text),
        Some(other) => other.to_string().into(),
    }
}

/// An apostrophe tells a spreadsheet that what would be a formula is text.
fn inert(text: &str) -> Cow<'_, str> {
    let body = text.trim();
    let is_number = || (body.strip_suffix('%').unwrap_or(body).parse()).is_ok_and(f64::is_finite);
    if (text.starts_with(['\t', '\r']) || body.starts_with(['=', '+', '-', '@'])) && !is_number() {
        format!("'{text}").into()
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
