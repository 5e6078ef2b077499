//! A profile: the rows that tell the kernel what a huge page or eager paging is worth, and where.
//!
//! Reading forgives what editors and spreadsheets do to a file. Printing gives the one form that
//! the kernel takes.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;

use crate::cbmm::Addresses;
use crate::cbmm::number::{hex_digits, may_be_rounded, whole};
use crate::cbmm::sheet::records;
use crate::text::{self, quoted};

const MOST_ROWS: usize = 16_384;
const MOST_CONDITIONS: usize = 16;
const DELIMITERS: [char; 3] = [',', ';', '\t'];
const POLICIES: &[&str] = &["huge", "eager"];
const SECTIONS: &[&str] = &["code", "data", "heap", "mmap"];
const QUANTITIES: &[&str] = &["addr", "section_off", "len", "prot", "flags", "fd", "off"];
const COMPARISONS: &[&str] = &["<", ">", "="];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// Each is in the form that the kernel takes.
    pub rows: Vec<String>,
}

impl Profile {
    pub fn load(path: &Path) -> Result<Self> {
        text::load(path, str::parse)
    }

    /// Gives a benefit, in cycles, to a range that may turn out to lie in the heap or in a mapping.
    pub(super) fn add(&mut self, policy: &str, Addresses { start, end }: &Addresses, cycles: u64) {
        if start < end {
            let row =
                |section| format!("{policy},{section},{cycles},addr,>,{start:#x},addr,<,{end:#x}");
            self.rows.extend(["heap", "mmap"].map(row));
        }
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut rows = Vec::new();
        text::each_line(text.as_bytes(), |line, _| {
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
    let unquoted = line.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    let line = unquoted.filter(|row| !row.contains('"')).unwrap_or(line);
    let delimiter = line.bytes().find(|&byte| DELIMITERS.contains(&byte.into()));
    let record = records(line, delimiter.unwrap_or(b',')).next();
    let cells = record
        .iter()
        .flatten()
        .map(|it| it.trim().trim_matches('"'));
    cells.filter(|it| !it.is_empty()).map_into().collect()
}

fn row(cells: &[String]) -> Result<String> {
    let [policy, section, benefit, conditions @ ..] = cells else {
        bail!("a row begins POLICY,SECTION,BENEFIT, as in huge,mmap,500000");
    };
    let (policy, section) = (keyword(policy, POLICIES)?, keyword(section, SECTIONS)?);
    let mut row = format!("{policy},{section},{}", whole(benefit)?);
    ensure!(
        conditions.len() <= 3 * MOST_CONDITIONS,
        "the kernel takes at most {MOST_CONDITIONS} conditions in a row"
    );
    for condition in conditions.chunks(3) {
        let [quantity, comparison, value] = condition else {
            bail!("a condition has three parts, as in addr,>,0x400000");
        };
        // A rounded benefit is near enough, but a rounded address is another place.
        ensure!(
            hex_digits(value).is_some() || !may_be_rounded(value),
            "{} may have been rounded by a spreadsheet; write all its digits, or hexadecimal",
            quoted(value)
        );
        let quantity = keyword(quantity, QUANTITIES)?;
        let comparison = keyword(comparison, COMPARISONS)?;
        row += &format!(",{quantity},{comparison},{:#x}", whole(value)?);
    }
    Ok(row)
}

fn keyword(text: &str, known: &[&'static str]) -> Result<&'static str> {
    let found = known.iter().find(|word| word.eq_ignore_ascii_case(text));
    let complaint = || format!("{} must be one of: {}", quoted(text), known.join(" "));
    found.copied().with_context(complaint)
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.rows.iter().try_for_each(|row| writeln!(f, "{row}"))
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
