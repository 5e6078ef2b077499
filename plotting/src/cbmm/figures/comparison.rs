//! Kernels side by side, as bars and as a table.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain, iproduct};

use super::measurements::{CBMM, KERNELS, LINUX, Measurement, TUNED, WORKLOADS};
use crate::statistics::mean;
use crate::{Axis, Bars, Cell, Chart, Fill, Mark, Scale, Series, Table};

/// A kernel, and whether memory was fragmented.
type Condition<'a> = (&'a str, bool);
/// A value for each column, where there is one.
type Values = Vec<Option<f64>>;

struct Grid<'a> {
    workloads: Vec<&'a str>,
    kernels: Vec<&'a str>,
    values: HashMap<(Condition<'a>, &'a str), f64>,
}

/// Each runtime over that of unfragmented Linux, and their geometric means.
pub fn runtimes(measurements: &[Measurement]) -> Result<(Chart, Table)> {
    let grid = Grid::new(measurements, |time| time > 0.0, "a runtime above zero")?;
    let baselines = (grid.workloads.iter().zip(grid.row((LINUX, false)))).map(|(name, time)| {
        time.with_context(|| format!("{name} has no unfragmented {LINUX} to compare with; add it"))
    });
    let baselines = baselines.collect::<Result<Vec<_>>>()?;
    let ratios = |condition| -> Values {
        let times = grid.row(condition).into_iter().zip(&baselines);
        times.map(|(time, base)| Some(time? / base)).collect()
    };
    let (mut rows, mut fills) = (Vec::new(), Vec::new());
    for condition @ (kernel, is_hatched) in grid.conditions() {
        // A workload that needed no tuning runs as it does untuned.
        let stand_in = if kernel == TUNED { CBMM } else { kernel };
        let mut row = ratios(condition);
        let pairs = row.iter().zip(ratios((stand_in, is_hatched)));
        let logs = pairs.flat_map(|(own, other)| own.or(other)).map(f64::ln);
        row.push(Some(mean(logs).exp()));
        rows.push((condition, row));
        let colour = rank(kernel, &grid.kernels);
        fills.push(Fill { colour, is_hatched });
    }

    let columns = [&grid.workloads[..], &["geomean"]].concat();
    let bars = Bars {
        groups: Table::headings(columns.clone()),
        panels: vec![String::new()],
        fills,
        ceiling: 2.0,
        baseline: Some(1.0),
    };
    let series = (rows.iter()).map(|(condition, row)| series(&label(*condition), row));
    let chart = chart("Runtime / unfragmented Linux's", bars, series.collect());
    Ok((chart, table(&columns, rows, 3)))
}

/// Draws the fractions of anonymous memory that were in huge pages.
pub fn efficiencies(measurements: &[Measurement]) -> Result<(Chart, Table)> {
    let is_fraction = |share| (0.0..=1.0).contains(&share);
    let grid = Grid::new(measurements, is_fraction, "0 to 1, or a number with %")?;
    let percentages = |condition| {
        let shares = grid.row(condition).into_iter();
        let row = shares.map(|share| Some(share? * 100.0)).collect::<Values>();
        (condition, row)
    };
    let groups: Vec<_> = grid.every_condition().map(percentages).collect();
    let solid = |colour| Fill {
        colour,
        is_hatched: false,
    };
    let bars = Bars {
        groups: Table::headings(groups.iter().map(|((kernel, _), _)| *kernel)),
        panels: Table::headings(["Unfragmented", "Fragmented"]),
        fills: (0..grid.workloads.len()).map(solid).collect(),
        ceiling: 100.0,
        baseline: None,
    };
    let series =
        grid.workloads.iter().enumerate().map(|(at, &workload)| {
            series(workload, &groups.iter().map(|(_, row)| row[at]).collect())
        });
    let chart = chart("% of memory in huge pages", bars, series.collect());
    let rows: Vec<_> = grid.conditions().map(percentages).collect();
    Ok((chart, table(&grid.workloads, rows, 1)))
}

impl<'a> Grid<'a> {
    fn new(all: &'a [Measurement], is_valid: fn(f64) -> bool, valid: &str) -> Result<Self> {
        ensure!(!all.is_empty(), "there is nothing to draw; add a workload");
        let mut values = HashMap::new();
        for it in all {
            let (condition, workload) = ((it.kernel.as_str(), it.is_fragmented), &*it.workload);
            let (name, value) = (format!("{workload} on {}", label(condition)), it.value);
            ensure!(is_valid(value), "{name} has {value}; write {valid}");
            let earlier = values.insert((condition, workload), value);
            ensure!(earlier.is_none(), "{name} has two rows; keep one");
        }
        Ok(Self {
            workloads: in_order(all.iter().map(|measured| &*measured.workload), &WORKLOADS),
            kernels: in_order(all.iter().map(|measured| &*measured.kernel), &KERNELS),
            values,
        })
    }

    fn every_condition(&self) -> impl Iterator<Item = Condition<'a>> {
        iproduct!([false, true], &self.kernels).map(|(state, &kernel)| (kernel, state))
    }

    /// The conditions that were measured.
    fn conditions(&self) -> impl Iterator<Item = Condition<'a>> {
        (self.every_condition())
            .filter(|&condition| self.row(condition).iter().any(Option::is_some))
    }

    fn row(&self, condition: Condition<'a>) -> Values {
        let value = |&workload| self.values.get(&(condition, workload)).copied();
        self.workloads.iter().map(value).collect()
    }
}

/// Each name once: the `known` ones in their order, and then the rest as they come.
fn in_order<'a>(names: impl Iterator<Item = &'a str>, known: &[&str]) -> Vec<&'a str> {
    let distinct = names.unique();
    distinct.sorted_by_key(|name| rank(name, known)).collect()
}

/// The index of `name`, or one past the last if it is absent.
fn rank(name: &str, names: &[&str]) -> usize {
    names.iter().take_while(|&&other| other != name).count()
}

pub fn label((kernel, is_fragmented): Condition) -> String {
    let state = if is_fragmented { ", fragmented" } else { "" };
    format!("{kernel}{state}")
}

fn series(label: &str, values: &Values) -> Series {
    let points = (values.iter().enumerate()).flat_map(|(at, &value)| Some((at as f64, value?)));
    Series::new(label, points)
}

fn chart(quantity: &str, bars: Bars, series: Vec<Series>) -> Chart {
    let y = Axis::new(quantity, Scale::Linear);
    Chart::new(Axis::new("", Scale::Count), y, Mark::Bars(bars), series)
}

fn table(columns: &[&str], rows: Vec<(Condition, Values)>, decimals: usize) -> Table {
    Table::of(rows.into_iter().map(|(condition, values)| {
        let numbers = values.into_iter().map(move |it| Cell::number(it, decimals));
        let name = ("Kernel", Cell::Text(label(condition)));
        chain([name], columns.iter().copied().zip(numbers))
    }))
}
