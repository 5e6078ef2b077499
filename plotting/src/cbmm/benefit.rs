//! What a huge page is worth in each slice, from runs that had huge pages in that slice alone.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::cbmm::mmu::USER_WALK_CYCLES;
use crate::cbmm::number::{addresses, truncated};
use crate::cbmm::profile::Profile;
use crate::cbmm::sheet::Sheet;
use crate::cbmm::{Addresses, HUGE_PAGE};
use crate::statistics::{mean, median};
use crate::text;

/// The column that the original's spreadsheet works out.
const AVERTED: &str = "Averted user page walk cycles per huge page";
/// The skewness from which a few slices matter much more than the rest.
const SKEWED: f64 = 2.0;

/// Where a run had huge pages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Huge {
    Nowhere,
    Everywhere,
    In(Addresses),
}

impl Huge {
    /// The range as the cells of the columns `Start` and `End`.
    pub fn cells(&self) -> [String; 2] {
        match self {
            Self::Nowhere => ["none"; 2].map(String::from),
            Self::Everywhere => ["thp"; 2].map(String::from),
            Self::In(slice) => [slice.start, slice.end].map(|address| format!("{address:#x}")),
        }
    }

    fn from_cells(start: &str, end: &str) -> Result<Self> {
        Ok(match start.to_lowercase().as_str() {
            "none" => Self::Nowhere,
            "thp" => Self::Everywhere,
            _ => Self::In(addresses(start, end)?),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Benefit {
    pub slice: Addresses,
    /// The cycles that each huge page saves. Noise can make them negative.
    pub cycles: f64,
}

/// Computes each slice's benefit, in order of address, from the cycles that each run spent. Repeats
/// give their median.
pub fn from_runs(runs: &[(Huge, f64)]) -> Result<Vec<Benefit>> {
    let without = baseline(runs)?;
    let slices = by_slice(runs)?;
    let pages = |slice: &Addresses| (slice.end - slice.start).div_ceil(HUGE_PAGE);
    let benefits = slices.iter().map(|Benefit { slice, cycles }| {
        // The first slice reaches down to 0, but holds as much of the region as the next.
        let measured = match (slice.start, slices.get(1)) {
            (0, Some(next)) => &next.slice,
            (0, None) => bail!("one slice from 0x0 has no known size; run at least two slices"),
            _ => slice,
        };
        Ok(Benefit {
            slice: slice.clone(),
            cycles: (without - cycles) / pages(measured) as f64,
        })
    });
    benefits.collect()
}

/// The median of the runs that had huge pages there, if any did.
pub fn median_with(huge: &Huge, runs: &[(Huge, f64)]) -> Option<f64> {
    let values = runs.iter().filter(|run| run.0 == *huge).map(|run| run.1);
    let values: Vec<_> = values.collect();
    (!values.is_empty()).then(|| median(&values))
}

pub fn baseline(runs: &[(Huge, f64)]) -> Result<f64> {
    median_with(&Huge::Nowhere, runs)
        .context("no run has `none` for its range; add one with --disable_thp to compare with")
}

/// Reads benefits from a table of runs, whose cycles are the sum of `columns` or by default those
/// of page walks. A table that has the spreadsheet's own column is taken at its word.
pub fn load(path: &Path, columns: &[String], warnings: &mut Vec<String>) -> Result<Vec<Benefit>> {
    text::load(path, |text| {
        let sheet = Sheet::parse(text, &["Start", "End"])?;
        let mut runs = |columns: &[String]| runs(&sheet, columns, warnings);
        match columns {
            [] if sheet.has(AVERTED) => by_slice(&runs(&[AVERTED.into()])?),
            [] => from_runs(&runs(&walk_columns(&sheet)?)?),
            _ => from_runs(&runs(columns)?),
        }
    })
}

/// Replaces the slices that gain with one range at their mean, unless a few of them stand out.
pub fn merged_unless_skewed(mut benefits: Vec<Benefit>) -> Vec<Benefit> {
    benefits.retain(|benefit| benefit.cycles > 0.0);
    let values = || benefits.iter().map(|benefit| benefit.cycles);
    let cycles = mean(values());
    let moment = |power| mean(values().map(|value| (value - cycles).powi(power)));
    let skewness = moment(3) / moment(2).powf(1.5);
    let start = benefits.iter().map(|benefit| benefit.slice.start).min();
    let end = benefits.iter().map(|benefit| benefit.slice.end).max();
    match start.zip(end) {
        // Equal values have no skewness at all.
        Some((start, end)) if skewness < SKEWED || skewness.is_nan() => vec![Benefit {
            slice: start..end,
            cycles,
        }],
        _ => benefits,
    }
}

/// Makes a profile, with no rows for slices that gain nothing.
pub fn profile(benefits: &[Benefit], eager: &[Addresses], eager_benefit: u64) -> Profile {
    let mut profile = Profile::default();
    for Benefit { slice, cycles } in benefits.iter().filter(|benefit| benefit.cycles >= 1.0) {
        profile.add("huge", slice, truncated(*cycles));
    }
    for run in eager {
        profile.add("eager", run, eager_benefit);
    }
    profile
}

pub(super) fn walk_columns(sheet: &Sheet) -> Result<[String; 2]> {
    let mut pairs = (USER_WALK_CYCLES.into_iter().cartesian_product(["", "avg "]))
        .map(|(events, prefix)| events.map(|event| format!("{prefix}{event}")));
    let found = pairs.find(|pair| pair.iter().all(|heading| sheet.has(heading)));
    found.with_context(|| {
        let [load, store] = USER_WALK_CYCLES[0];
        format!(
            "it needs the column `{AVERTED}`, or {load} and {store}, or others named by --cycles"
        )
    })
}

pub(super) fn runs(
    sheet: &Sheet,
    columns: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<(Huge, f64)>> {
    let (start, end) = (sheet.column("Start")?, sheet.column("End")?);
    let mut runs = Vec::new();
    for (row, cycles) in sheet.sums(columns, warnings)? {
        let huge = Huge::from_cells(row.cell(start), row.cell(end));
        runs.push((huge.with_context(|| format!("line {}", row.line))?, cycles));
    }
    let columns = columns.join(" and ");
    ensure!(
        !runs.is_empty(),
        "no row has {columns}; measure on a machine that counts them"
    );
    Ok(runs)
}

/// The median of each slice's values. Most slices gain little, so with a mean one disturbed run
/// would decide whether a slice is kept.
pub(super) fn by_slice(runs: &[(Huge, f64)]) -> Result<Vec<Benefit>> {
    let values = runs.iter().filter_map(|(huge, value)| match huge {
        Huge::In(slice) if !slice.is_empty() => Some(((slice.start, slice.end), *value)),
        _ => None,
    });
    let repeats = values.into_group_map();
    ensure!(
        !repeats.is_empty(),
        "no run has a range; add some with --thp_huge_addr_ranges"
    );
    let slices = repeats.into_iter().sorted_by_key(|(slice, _)| *slice);
    let benefits = slices.map(|((start, end), values)| Benefit {
        slice: start..end,
        cycles: median(&values),
    });
    Ok(benefits.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn benefits(values: &[f64]) -> Vec<Benefit> {
        (0..)
            .zip(values)
            .map(|(at, &cycles)| Benefit {
                slice: at..at + 1,
                cycles,
            })
            .collect::<Vec<_>>()
    }

    #[test]
    fn the_saving_is_shared_among_a_slices_huge_pages() {
        let slice = |start, end| Huge::In(start * HUGE_PAGE..end * HUGE_PAGE);
        let runs = [
            (slice(104, 108), 1040.0),
            (slice(0, 104), 500.0),
            (slice(0, 104), 700.0),
            (Huge::Everywhere, 1.0),
            (Huge::Nowhere, 1000.0),
        ];
        let found = from_runs(&runs).unwrap();
        assert_eq!((found[0].cycles, found[1].cycles), (100.0, -10.0));
        assert!(from_runs(&runs[..4]).is_err());
        assert!(from_runs(&runs[1..]).is_err());
    }

    #[test]
    fn one_disturbed_repeat_changes_nothing() {
        let slice = Huge::In(HUGE_PAGE..2 * HUGE_PAGE);
        let without = [1000.0, 9000.0, 990.0].map(|cycles| (Huge::Nowhere, cycles));
        let with = [5000.0, 700.0, 500.0, 400.0].map(|cycles| (slice.clone(), cycles));
        let found = from_runs(&[&without[..], &with].concat()).unwrap();
        assert_eq!(found[0].cycles, 400.0);
    }

    #[test]
    fn slices_stay_apart_only_if_a_few_stand_out() {
        let merged = |slice, cycles| [Benefit { slice, cycles }];
        let even = benefits(&[-5.0, 2.0, 0.0, 5.0]);
        assert_eq!(merged_unless_skewed(even), merged(1..4, 3.5));
        assert_eq!(merged_unless_skewed(benefits(&[7.0; 2])), merged(0..2, 7.0));
        let skewed = benefits(&[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 90.0]);
        assert_eq!(merged_unless_skewed(skewed.clone()), skewed);
        assert_eq!(merged_unless_skewed(benefits(&[-1.0])), []);
    }
}
