//! A profile: the rows that tell the kernel what a huge page or eager paging is worth, and where.
//!
//! Reading forgives what editors and spreadsheets do to a file. Printing gives the one form that
//! the kernel takes.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use clap::ValueEnum;

use crate::Addresses;
use crate::text::{self, quoted};

const MOST_ROWS: usize = 16_384;
const MOST_CONDITIONS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub policy: Policy,
    pub section: Section,
    /// In cycles.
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
            let cells = line.split([',', ';', '\t']);
            let cells = cells.map(|cell| cell.trim().trim_matches('"'));
            let cells = Vec::from_iter(cells.filter(|cell| !cell.is_empty()));
            if !cells.is_empty() {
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

fn row(cells: &[&str]) -> Result<Row> {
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
        let known = Vec::from_iter(T::value_variants().iter().map(spelling));
        format!("{} must be one of: {}", quoted(text), known.join(" "))
    })
}

fn spelling(keyword: &impl ValueEnum) -> String {
    let value = keyword.to_possible_value().expect("none is skipped");
    value.get_name().into()
}

fn number(text: &str) -> Result<u64> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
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
    fn a_malformed_row_is_refused_by_its_line() {
        for row in [
            "heap,5",
            "huge,stack,5",
            "huge,heap,-5",
            "huge,heap,08",
            "huge,heap,4.2E+09",
            "huge,heap,18446744073709551616",
            "huge,heap,5,addr,>",
            "huge,heap,5,addr,>=,0",
        ] {
            let error = format!("huge,mmap,1\n{row}\n").parse::<Profile>();
            assert_eq!(error.unwrap_err().to_string(), "line 2", "{row}");
        }
    }
}
