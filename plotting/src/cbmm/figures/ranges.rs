//! Figure 1: what huge pages in each range of addresses do, on their own.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::chain;

use crate::cbmm::benefit::{Huge, baseline, by_slice, median_with, runs, walk_columns};
use crate::cbmm::sheet::Sheet;
use crate::statistics::median;
use crate::{Axis, Cell, Chart, Mark, Remarks, Scale, Series, Table, text};

const RUNTIMES: [&str; 2] = ["Runtime (s)", "avg Runtime (s)"];

/// Each quantity is a median, as a percentage of that with no huge pages.
pub fn draw(path: &Path, remarks: &mut Remarks) -> Result<(Chart, Table)> {
    text::load(path, |text| {
        let sheet = Sheet::parse(text, &["Start", "End"])?;
        let runtime = RUNTIMES
            .into_iter()
            .find(|it| sheet.has(it))
            .unwrap_or(RUNTIMES[0]);
        // A machine with no counters still has runtimes.
        let walks = walk_columns(&sheet).into_iter().flatten();
        let columns = chain([runtime.into()], walks).zip(["Runtime", "Load walks", "Store walks"]);

        let (mut series, mut rows) = (Vec::new(), Vec::new());
        for (column, name) in columns {
            let runs = match runs(&sheet, &[column], &mut remarks.warnings) {
                Err(error) if !series.is_empty() => {
                    remarks.warnings.push(format!("{error:#}"));
                    continue;
                }
                runs => runs?,
            };
            let without = baseline(&runs)?;
            ensure!(
                without > 0.0,
                "{name} is 0 with no huge pages, so nothing can be saved"
            );
            let percent = |value: f64| 100.0 * value / without;
            let slices: Vec<f64> = by_slice(&runs)?
                .iter()
                .map(|it| percent(it.cycles))
                .collect();
            series.push(Series::new(name, (1..).map(f64::from).zip(slices.clone())));
            rows.push([
                ("% of that with no huge pages", Cell::text(name)),
                (
                    "Best range",
                    Cell::number(slices.iter().copied().reduce(f64::min), 2),
                ),
                ("Median range", Cell::number(median(&slices), 2)),
                (
                    "Huge pages everywhere",
                    Cell::number(median_with(&Huge::Everywhere, &runs).map(percent), 2),
                ),
            ]);
        }
        for point in series.iter_mut().flat_map(|curve| &mut curve.points) {
            point.1 = 100.0 - point.1;
        }
        let x = Axis::new("Range with huge pages, in order of address", Scale::Linear);
        let y = Axis::new("Saved, against no huge pages (%)", Scale::Linear);
        Ok((Chart::new(x, y, Mark::Lines, series), Table::of(rows)))
    })
}
