//! Kernels side by side, as bars and as a table.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::measurements::{CBMM, KERNELS, LINUX, Measurement, TUNED, WORKLOADS};
use crate::statistics::mean;
use crate::{Axis, Bars, Cell, Chart, Fill, Mark, Scale, Series, Table};

/// A kernel, and whether memory was fragmented.
type Setting<'a> = (&'a str, bool);
/// A value for each column, where there is one.
type Values = Vec<Option<f64>>;

struct Grid<'a> {
    workloads: Vec<&'a str>,
    kernels: Vec<&'a str>,
    values: HashMap<(Setting<'a>, &'a str), f64>,
}

/// Each runtime over that of unfragmented Linux, and their geometric means.
pub fn runtimes(measurements: &[Measurement]) -> Result<(Chart, Table)> {
    let grid = Grid::new(measurements, |time| time > 0.0, "a runtime above zero")?;
    let baselines = (grid.workloads.iter().zip(grid.row((LINUX, false)))).map(|(name, time)| {
        time.with_context(|| format!("{name} has no unfragmented {LINUX} to compare with; add it"))
    });
    let baselines = baselines.collect::<Result<Vec<_>>>()?;
    let ratios = |setting| {
        let times = grid.row(setting).into_iter().zip(&baselines);
        times
            .map(|(time, baseline)| Some(time? / baseline))
            .collect::<Values>()
    };
    let rows = grid
        .settings()
        .map(|setting @ (kernel, is_fragmented)| {
            // A workload that needed no tuning runs as it does untuned.
            let stand_in = if kernel == TUNED { CBMM } else { kernel };
            let mut row = ratios(setting);
            let pairs = row.iter().zip(ratios((stand_in, is_fragmented)));
            let logs: Vec<_> = pairs
                .flat_map(|(own, other)| own.or(other))
                .map(f64::ln)
                .collect();
            row.push(Some(mean(&logs).exp()));
            (setting, row)
        })
        .collect::<Vec<_>>();

    let columns = [&grid.workloads[..], &["geomean"]].concat();
    let fills = rows.iter().map(|&((kernel, is_hatched), _)| Fill {
        colour: grid
            .kernels
            .iter()
            .take_while(|&&other| other != kernel)
            .count(),
        is_hatched,
    });
    let bars = Bars {
        groups: Table::headings(columns.clone()),
        panels: vec![String::new()],
        fills: fills.collect(),
        ceiling: 2.0,
        baseline: Some(1.0),
    };
    let series = (rows.iter()).map(|(setting, row)| series(label(*setting), row));
    let chart = chart("Runtime / unfragmented Linux's", bars, series.collect());
    Ok((chart, table(&columns, rows, 3)))
}

/// Draws the fractions of anonymous memory that were in huge pages.
pub fn efficiencies(measurements: &[Measurement]) -> Result<(Chart, Table)> {
    let is_fraction = |share| (0.0..=1.0).contains(&share);
    let grid = Grid::new(measurements, is_fraction, "0 to 1, or a number with %")?;
    let percentages = |setting| {
        let shares = grid.row(setting).into_iter();
        let row = shares.map(|share| Some(share? * 100.0)).collect::<Values>();
        (setting, row)
    };
    let groups: Vec<_> = grid.every_setting().map(percentages).collect();
    let bars = Bars {
        groups: Table::headings(groups.iter().map(|((kernel, _), _)| *kernel)),
        panels: Table::headings(["Unfragmented", "Fragmented"]),
        fills: (0..grid.workloads.len())
            .map(|colour| Fill {
                colour,
                is_hatched: false,
            })
            .collect::<Vec<_>>(),
        ceiling: 100.0,
        baseline: None,
    };
    let series = grid.workloads.iter().enumerate().map(|(at, &workload)| {
        let column = groups.iter().map(|(_, row)| row[at]).collect::<Values>();
        series(workload.into(), &column)
    });
    let chart = chart("% of memory in huge pages", bars, series.collect());
    let rows: Vec<_> = grid.settings().map(percentages).collect();
    Ok((chart, table(&grid.workloads, rows, 1)))
}

impl<'a> Grid<'a> {
    fn new(all: &'a [Measurement], is_valid: fn(f64) -> bool, valid: &str) -> Result<Self> {
        ensure!(!all.is_empty(), "there is nothing to draw; add a workload");
        let mut values = HashMap::new();
        for it in all {
            let (setting, workload) = ((it.kernel.as_str(), it.is_fragmented), &*it.workload);
            let (name, value) = (format!("{workload} on {}", label(setting)), it.value);
            ensure!(is_valid(value), "{name} has {value}; write {valid}");
            let earlier = values.insert((setting, workload), value);
            ensure!(earlier.is_none(), "{name} has two rows; keep one");
        }
        Ok(Self {
            workloads: in_order(all.iter().map(|measured| &*measured.workload), &WORKLOADS),
            kernels: in_order(all.iter().map(|measured| &*measured.kernel), &KERNELS),
            values,
        })
    }

    fn every_setting(&self) -> impl Iterator<Item = Setting<'a>> {
        let kernels = |is_fragmented| {
            self.kernels
                .iter()
                .map(move |&kernel| (kernel, is_fragmented))
        };
        kernels(false).chain(kernels(true))
    }

    /// The settings that were measured.
    fn settings(&self) -> impl Iterator<Item = Setting<'a>> {
        (self.every_setting()).filter(|&setting| self.row(setting).iter().any(Option::is_some))
    }

    fn row(&self, setting: Setting<'a>) -> Values {
        let value = |&workload| self.values.get(&(setting, workload)).copied();
        self.workloads.iter().map(value).collect()
    }
}

/// Each name once: the `known` ones in their order, and then the rest as they come.
fn in_order<'a>(names: impl Iterator<Item = &'a str>, known: &[&str]) -> Vec<&'a str> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct.sort_by_key(|name| known.iter().take_while(|other| *other != name).count());
    distinct
}

fn label((kernel, is_fragmented): Setting) -> String {
    if is_fragmented {
        format!("{kernel}, fragmented")
    } else {
        kernel.into()
    }
}

fn series(label: String, values: &Values) -> Series {
    let points = (values.iter().enumerate()).flat_map(|(at, &value)| Some((at as f64, value?)));
    let points = points.collect();
    Series { label, points }
}

fn chart(quantity: &str, bars: Bars, series: Vec<Series>) -> Chart {
    Chart {
        x: Axis::new("", Scale::Count),
        y: Axis::new(quantity, Scale::Linear),
        mark: Mark::Bars(bars),
        series,
        caveat: None,
    }
}

fn table(columns: &[&str], rows: Vec<(Setting, Values)>, decimals: usize) -> Table {
    let rows = rows.into_iter().map(|(setting, values)| {
        let numbers = values
            .into_iter()
            .map(|value| Cell::number(value, decimals));
        [Cell::Text(label(setting))]
            .into_iter()
            .chain(numbers)
            .collect::<Vec<_>>()
    });
    Table {
        headings: Table::headings([&["Kernel"], columns].concat()),
        rows: rows.collect(),
        caveat: None,
    }
}
