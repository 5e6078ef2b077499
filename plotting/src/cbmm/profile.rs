//! A profile: the rows that tell the kernel what a huge page or eager paging is worth, and where.
//!
//! Reading forgives what editors and spreadsheets do to a file. Printing gives the one form that
//! the kernel takes.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use clap::ValueEnum;

use crate::cbmm::Addresses;
use crate::cbmm::number::{hex_digits, may_be_rounded, whole};
use crate::cbmm::text::{self, quoted};

const MOST_ROWS: usize = 16_384;
const MOST_CONDITIONS: usize = 16;
const DELIMITERS: [char; 3] = [',', ';', '\t'];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub policy: Policy,
    pub section: Section,
    /// The benefit, in cycles.
    pub benefit: u64,
    pub conditions: Vec<(Quantity, Comparison, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Policy {
    Huge,
    Eager,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Section {
    Code,
    Data,
    Heap,
    Mmap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Quantity {
    Addr,
    SectionOff,
    Len,
    Prot,
    Flags,
    Fd,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Comparison {
    #[value(name = "<")]
    Below,
    #[value(name = ">")]
    Above,
    #[value(name = "=")]
    Equal,
}

impl Profile {
    pub fn load(path: &Path) -> Result<Self> {
        text::load(path, str::parse)
    }

    /// Gives `benefit` to a range, which may turn out to lie in the heap or in a mapping.
    pub fn add(&mut self, policy: Policy, range: &Addresses, benefit: u64) {
        if range.is_empty() {
            return;
        }
        let row = |section| Row {
            policy,
            section,
            benefit,
            conditions: vec![
                (Quantity::Addr, Comparison::Above, range.start),
                (Quantity::Addr, Comparison::Below, range.end),
            ],
        };
        self.rows.extend([Section::Heap, Section::Mmap].map(row));
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut rows = Vec::new();
        text::each_line(text.as_bytes(), |line| {
            let cells = cells(line);
            // Excel's `sep=;` names the delimiter.
            if cells.first().is_some_and(|first| first != "sep=") {
                rows.push(row(&cells)?);
            }
            Ok(())
        })?;
        ensure!(
            !rows.is_empty(),
            "the profile is empty; add a row such as huge,mmap,500000"
        );
        ensure!(
            rows.len() <= MOST_ROWS,
            "the kernel takes at most {MOST_ROWS} rows; merge some ranges"
        );
        Ok(Self { rows })
    }
}

/// The cells that are not empty. Only the line's first delimiter splits it, since a comma between
/// semicolons is part of a number.
fn cells(line: &str) -> Vec<String> {
    let line = line.trim_matches(DELIMITERS);
    // A spreadsheet that expects another delimiter keeps the whole row as one quoted cell.
    let unquoted = line
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    let line = unquoted.filter(|row| !row.contains('"')).unwrap_or(line);
    let delimiter = line.bytes().find(|&byte| DELIMITERS.contains(&byte.into()));
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .has_headers(false)
        .from_reader(line.as_bytes());
    // One line of text in memory gives no errors.
    let record = reader.records().flatten().next().unwrap_or_default();
    record
        .iter()
        .map(|cell| cell.trim().trim_matches('"').to_owned())
        .filter(|cell| !cell.is_empty())
        .collect()
}

fn row(cells: &[String]) -> Result<Row> {
    let Some(([policy, section, benefit], conditions)) = cells.split_first_chunk() else {
        bail!("a row begins POLICY,SECTION,BENEFIT, as in huge,mmap,500000");
    };
    let (policy, section, benefit) = (keyword(policy)?, keyword(section)?, number(benefit)?);
    ensure!(
        conditions.len() <= 3 * MOST_CONDITIONS,
        "the kernel takes at most {MOST_CONDITIONS} conditions in a row"
    );
    let conditions = conditions.chunks(3).map(|condition| match condition {
        [quantity, comparison, value] => {
            // A rounded benefit is near enough, but a rounded address is another place.
            ensure!(
                hex_digits(value).is_some() || !may_be_rounded(value),
                "{} may have been rounded by a spreadsheet; write all its digits, or hexadecimal",
                quoted(value)
            );
            Ok((keyword(quantity)?, keyword(comparison)?, number(value)?))
        }
        _ => bail!("a condition has three parts, as in addr,>,0x400000"),
    });
    Ok(Row {
        policy,
        section,
        benefit,
        conditions: conditions.collect::<Result<_>>()?,
    })
}

fn keyword<T: ValueEnum>(text: &str) -> Result<T> {
    T::from_str(text, true).ok().with_context(|| {
        let known: Vec<_> = T::value_variants().iter().map(spelling).collect();
        format!("{} must be one of: {}", quoted(text), known.join(" "))
    })
}

fn spelling(keyword: &impl ValueEnum) -> String {
    let value = keyword.to_possible_value().expect("none is skipped");
    value.get_name().into()
}

fn number(text: &str) -> Result<u64> {
    let (digits, radix) = match hex_digits(text) {
        Some(digits) => (digits, 16),
        None if !text.bytes().all(|byte| byte.is_ascii_digit()) => return whole(text),
        None if text.starts_with('0') => (text, 8),
        None => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok().with_context(|| {
        let text = quoted(text);
        format!("{text} must be a whole number of 64 bits: decimal, 0x hexadecimal or 0 octal")
    })
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for row in &self.rows {
            let (policy, section) = (spelling(&row.policy), spelling(&row.section));
            write!(f, "{policy},{section},{}", row.benefit)?;
            for (quantity, comparison, value) in &row.conditions {
                let (quantity, comparison) = (spelling(quantity), spelling(comparison));
                write!(f, ",{quantity},{comparison},{value:#x}")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_prints_as_the_kernel_takes_it() {
        let typed = "HUGE; heap ;0x10;section_off;<;010;fd;=;0;;\n;;\neager,code,7";
        let printed = "huge,heap,16,section_off,<,0x8,fd,=,0x0\neager,code,7\n";
        let profile: Profile = typed.parse().unwrap();
        assert_eq!(profile.to_string(), printed);
        assert_eq!(printed.parse::<Profile>().unwrap(), profile);
    }

    #[test]
    fn whole_numbers_are_read_as_spreadsheets_save_them() {
        for saved in [
            "huge,mmap,5.00000E+05,len,>,4096.0",
            "huge,mmap,5E+05,len,>,4.096E+03",
            "sep=;\nhuge;mmap;500000,00;len;>;4 096",
            "\"sep=,\"\nhuge,mmap,\"500,000.00\",len,>,4096",
            "\"huge,mmap,500000,len,>,4096\";;",
        ] {
            let profile: Profile = saved.parse().unwrap();
            assert_eq!(profile.to_string(), "huge,mmap,500000,len,>,0x1000\n");
        }
    }

    #[test]
    fn a_malformed_row_is_refused_by_its_line() {
        for row in [
            "heap,5",
            "huge,stack,5",
            "huge,heap,-5",
            "huge,heap,08",
            "huge,heap,4.25E+01",
            "huge,heap,500.000",
            "huge,heap,500%",
            "huge,heap,5,addr,>,1.40012E+14",
            "huge,heap,18446744073709551616",
            "huge,heap,5,addr,>",
            "huge,heap,5,addr,>=,0",
        ] {
            let error = format!("huge,mmap,1\n{row}\n").parse::<Profile>();
            assert_eq!(error.unwrap_err().to_string(), "line 2", "{row}");
        }
    }
}
