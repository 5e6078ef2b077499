//! Figures and tables of the experiments that measure several points in one run.

pub mod far_memory;
pub mod translation;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;

use crate::run::Named;
use crate::{Chart, Remarks, Table};
use far_memory::{Quantity, Setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sweep {
    /// Throughput against `local`, `latency` or `bandwidth`, from exp00013.
    #[value(name = "far_memory-throughput")]
    Throughput,
    /// A server's 99th percentile against `local`, `latency` or `bandwidth`, from exp00013.
    #[value(name = "far_memory-tail")]
    Tail,
    /// The time that goes to TLB misses against memory size, from exp00014.
    #[value(name = "translation-overhead")]
    Overhead,
}

/// A run's points, and what to call it.
pub struct Points<T> {
    pub label: String,
    /// The workload, by which published figures are looked up.
    pub app: String,
    pub points: Vec<T>,
}

impl Sweep {
    /// Draws from arguments as typed: the setting if one is needed, then `LABEL:FILE`, `FILE` or
    /// `FOLDER`.
    pub fn draw_from_args(self, args: &[String]) -> Result<(Chart, Option<Table>, Remarks)> {
        let mut remarks = Remarks::default();
        let (mut chart, mut table) = match self {
            Self::Overhead => {
                let runs = read(args, formats::translation::FACT, &mut remarks)?;
                (translation::chart(&runs), translation::table(&runs))
            }
            Self::Throughput | Self::Tail => {
                let (setting, args) = Setting::leading(args)?;
                let runs = read(args, formats::far_memory::FACT, &mut remarks)?;
                let quantity = match self {
                    Self::Tail => Quantity::Tail,
                    _ => Quantity::Throughput,
                };
                let chart = far_memory::chart(&runs, setting, quantity)?;
                (chart, far_memory::table(&runs))
            }
        };
        chart.caveat = remarks.caveat();
        table.caveat = table
            .caveat
            .into_iter()
            .chain(remarks.caveat())
            .reduce(|a, b| a + "; " + &b);
        Ok((chart, Some(table), remarks))
    }
}

fn read<T: DeserializeOwned>(
    args: &[String],
    fact: &str,
    remarks: &mut Remarks,
) -> Result<Vec<Points<T>>> {
    let runs = Named::all(args, |run| run.text("workload") == Some(fact), remarks)?;
    Named::read_each(&runs, remarks, |named, remarks| {
        let Named {
            label, run, data, ..
        } = named;
        let summary = remarks.summary(&data.file)?;
        let points = summary
            .map(|summary| summary.listed(fact))
            .unwrap_or_default();
        ensure!(
            !points.is_empty(),
            "{} has no measurements; keep the run's .json beside it",
            run.stem()
        );
        let app = run.text("app").map(String::from);
        let label = label.clone().or(app.clone()).unwrap_or_else(|| run.stem());
        let app = app.unwrap_or_default();
        Ok(Points { label, app, points })
    })
}
