//! Rows and columns, for a terminal or a spreadsheet.

use std::fmt;

use anyhow::Result;
use comfy_table::CellAlignment;
use formats::spreadsheet::inert;

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// What a reader must know about the data. CSV leaves it out.
    pub caveat: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    /// A value and its decimal places.
    Number(f64, usize),
    Empty,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// The cell is empty if there is no value, or the value comes of dividing by zero.
    pub fn number(value: impl Into<Option<f64>>, decimals: usize) -> Self {
        let value = value.into().filter(|value| value.is_finite());
        value.map_or(Self::Empty, |value| Self::Number(value, decimals))
    }

    /// A number with four significant digits and no exponent.
    pub fn rounded(value: impl Into<Option<f64>>) -> Self {
        let value = value.into();
        let is_below =
            |limit: &&f64| value.is_some_and(|value| value != 0.0 && value.abs() < **limit);
        let limits = [1000.0, 100.0, 10.0, 1.0, 0.1, 0.01, 0.001];
        Self::number(value, limits.iter().take_while(is_below).count())
    }

    fn for_spreadsheet(&self) -> String {
        match self {
            Self::Text(text) => inert(text),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Number(value, decimals) => write!(f, "{value:.decimals$}"),
            Self::Empty => Ok(()),
        }
    }
}

impl Table {
    pub fn headings<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        texts.into_iter().map(String::from).collect()
    }

    /// Makes a table of rows whose cells each come with their column's heading.
    pub fn of<'a, R>(rows: impl IntoIterator<Item = R>) -> Self
    where
        R: IntoIterator<Item = (&'a str, Cell)>,
    {
        let mut table = Self::default();
        for row in rows {
            let (headings, cells): (Vec<_>, _) = row.into_iter().unzip();
            table.headings = Self::headings(headings);
            table.rows.push(cells);
        }
        table
    }

    pub fn add_caveat(&mut self, more: Option<String>) {
        self.caveat = itertools::chain(self.caveat.take(), more).reduce(|a, b| a + "; " + &b);
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(self.headings.iter().map(|text| inert(text)))?;
        for row in &self.rows {
            csv.write_record(row.iter().map(Cell::for_spreadsheet))?;
        }
        Ok(csv.into_inner()?)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = comfy_table::Table::new();
        text.load_preset(comfy_table::presets::ASCII_MARKDOWN)
            .set_header(&self.headings);
        for row in &self.rows {
            text.add_row(row.iter().map(|cell| {
                comfy_table::Cell::new(cell).set_alignment(match cell {
                    Cell::Number(..) => CellAlignment::Right,
                    _ => CellAlignment::Left,
                })
            }));
        }
        writeln!(f, "{text}")?;
        (self.caveat.iter()).try_for_each(|caveat| writeln!(f, "\nNote: {caveat}"))
    }
}
