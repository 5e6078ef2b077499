//! A table that has been through a spreadsheet.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::cbmm::number::decimal;
use crate::text::quoted;

/// Titles and notes may fill the rows above the headings.
const ROWS_SEARCHED: usize = 100;
const MOST_ROWS: usize = 200_000;
const NO_VALUE: [&str; 7] = ["", "-", "na", "n/a", "#n/a", "#div/0!", "#num!"];

pub struct Sheet {
    headings: Vec<String>,
    rows: Vec<SheetRow>,
    delimiter: u8,
}

pub struct SheetRow {
    pub line: usize,
    cells: Vec<String>,
}

impl SheetRow {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn folded(&self) -> Vec<String> {
        self.cells.iter().map(|cell| fold(cell)).collect::<Vec<_>>()
    }
}

impl Sheet {
    /// The table begins at the row that has all of `keys`.
    pub fn parse(text: &str, keys: &[&str]) -> Result<Self> {
        let has_keys = |row: &Vec<String>| keys.iter().all(|key| row.contains(&fold(key)));
        for delimiter in *b",;\t" {
            let mut rows = rows(text, delimiter);
            let top = rows.by_ref().take(ROWS_SEARCHED);
            let Some(headings) = top.map(|row| row.folded()).find(has_keys) else {
                continue;
            };
            // Tables that were joined repeat their headings.
            let rows = rows.filter(|row| row.folded() != headings);
            let rows: Vec<_> = rows.take(MOST_ROWS + 1).collect();
            ensure!(rows.len() <= MOST_ROWS, "it has over {MOST_ROWS} rows");
            return Ok(Self {
                headings,
                rows,
                delimiter,
            });
        }
        bail!(
            "none of the first {ROWS_SEARCHED} rows has the headings {}; add them, with commas, \
             semicolons or tabs between",
            keys.join(", ")
        )
    }

    pub fn has(&self, heading: &str) -> bool {
        self.headings.contains(&fold(heading))
    }

    pub fn column(&self, heading: &str) -> Result<usize> {
        let found = self.headings.iter().positions(|it| *it == fold(heading));
        let Ok(column) = found.at_most_one() else {
            bail!("two columns are headed `{heading}`; rename one");
        };
        column.with_context(|| format!("no column is headed `{heading}`; add it"))
    }

    /// Each row with the sum of these columns. Rows that lack a value are skipped with a warning.
    pub fn sums(
        &self,
        headings: &[String],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(&SheetRow, f64)>> {
        let columns: Vec<_> = headings.iter().map(|it| self.numbers(it)).try_collect()?;
        let (mut sums, mut skipped) = (Vec::new(), Vec::new());
        for (at, row) in self.rows.iter().enumerate() {
            match columns.iter().map(|column| column[at]).sum() {
                Some(sum) => sums.push((row, sum)),
                None => skipped.push(row.line),
            }
        }
        warnings.extend(skipped.first().map(|line| {
            let (count, headings) = (skipped.len(), headings.join(" and "));
            format!("skipped {count} row(s) without {headings}, first line {line}")
        }));
        Ok(sums)
    }

    /// A value for each row that has one. The whole column shows which mark is the decimal one.
    fn numbers(&self, heading: &str) -> Result<Vec<Option<f64>>> {
        let column = self.column(heading)?;
        let blame =
            |row: &SheetRow| format!("line {}: {heading} {}", row.line, quoted(row.cell(column)));
        let is_split = |row: &&SheetRow| {
            let is_last = column + 1 == self.headings.len();
            is_last && self.delimiter == b',' && row.cell(column + 1).parse::<u64>().is_ok()
        };
        if let Some(row) = self.rows.iter().find(is_split) {
            let blame = blame(row);
            bail!("{blame} runs on into a cell with no heading; write it with no comma");
        }

        let (usual, other) = match self.delimiter {
            b';' => (',', '.'),
            _ => ('.', ','),
        };
        let doubtful = (self.rows.iter()).find(|row| row.cell(column).contains(other));
        match (self.read(column, usual), self.read(column, other), doubtful) {
            (Ok(_), Ok(_), Some(row)) => bail!(
                "{} may have decimals or thousands; write it without thousands separators, and \
                 with `{usual}` before any decimals",
                blame(row)
            ),
            (Ok(values), ..) | (_, Ok(values), _) => Ok(values),
            (Err(one), Err(another), _) => bail!(
                "{} is not a number like those above it; correct it, or empty the cell",
                blame(std::cmp::max_by_key(one, another, |row| row.line))
            ),
        }
    }

    /// Fails with the first row that cannot be read so.
    fn read(&self, column: usize, mark: char) -> Result<Vec<Option<f64>>, &SheetRow> {
        let values = self.rows.iter().map(|row| match row.cell(column) {
            cell if NO_VALUE.contains(&cell.to_lowercase().as_str()) => Ok(None),
            cell => decimal(cell, mark).map(Some).ok_or(row),
        });
        values.collect()
    }
}

pub fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::StringRecord> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // Text in memory, with rows of any length, gives no errors.
    reader.into_records().flatten()
}

/// The rows that are not blank, with tidy cells and no empty cells at the end.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = SheetRow> {
    records(text, delimiter).filter_map(|record| {
        let mut cells: Vec<_> = record.iter().map(tidy).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        // The position is that of any blank lines before the record.
        let position = record.position()?;
        let rest = &text[usize::try_from(position.byte()).ok()?..];
        let blank_lines = rest.len() - rest.trim_start_matches('\n').len();
        let line = usize::try_from(position.line()).ok()? + blank_lines;
        Some(SheetRow { line, cells })
    })
}

fn tidy(cell: &str) -> String {
    let words = cell.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).join(" ")
}

fn fold(heading: &str) -> String {
    heading.to_lowercase().replace('_', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(text: &str) -> Result<Vec<Option<f64>>> {
        Sheet::parse(text, &["name", "time"])?.numbers("time")
    }

    #[test]
    fn every_dialect_gives_the_same_numbers() {
        for text in [
            "name,time\na,1250\nb,0.5\nc,\n",
            "My runs, all;;\n;;\n NAME ; Time ;\na;1.250;\n\nb;0,5;\nc;#DIV/0!;",
            "name\ttime\na\t1 250\nname\ttime\nb\t50%\nc",
            "time,name\n\"1,250\",a\n0.5,b\n-,c",
        ] {
            assert_eq!(times(text).unwrap(), [Some(1250.0), Some(0.5), None]);
        }
    }

    #[test]
    fn doubts_are_named() {
        for (text, cause) in [
            ("name;time\n\n\na;1.250", "line 4: time `1.250` may have"),
            ("name,time\na,0,5", "line 2: time `0` runs on"),
            ("name;time\na;0.5\nb;0,5", "line 3: time `0,5` is not"),
            ("name,time,Time\na,1,2", "two columns"),
            ("a,1", "the headings name, time"),
        ] {
            let error = times(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
