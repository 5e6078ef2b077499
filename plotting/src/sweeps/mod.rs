//! Figures and tables of a setting that varies, within one run or between runs.

pub mod allocation;
pub mod far_memory;
pub(crate) mod overhead;
pub mod translation;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::run::NamedRun;
use crate::{Chart, Remarks, Run, Table};
use far_memory::{Quantity, Setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sweep {
    /// The duration and slowdown of memcached's runs, against their cores.
    Overhead,
    /// Throughput against `local`, `latency` or `bandwidth`, from exp00013.
    #[value(name = "far_memory-throughput")]
    Throughput,
    /// A server's 99th percentile against `local`, `latency` or `bandwidth`, from exp00013.
    #[value(name = "far_memory-tail")]
    Tail,
    /// The delay of a fault against the one that was asked for, from exp00013.
    #[value(name = "far_memory-delay")]
    Delay,
    /// The memory that a workload has mapped as time goes by, from exp00014.
    #[value(name = "translation-allocation")]
    Allocation,
    /// The time that goes to TLB misses against memory size, from exp00014.
    #[value(name = "translation-overhead")]
    Translation,
}

/// A run's points, and what to call it.
pub struct Points<T> {
    pub label: String,
    /// The workload, by which published figures are looked up.
    pub app: String,
    pub points: Vec<T>,
}

impl<T: DeserializeOwned> Points<T> {
    /// Those that `run` lists under `fact`, if there are any.
    pub fn of(run: &Run, fact: &str, label: Option<&str>) -> Option<Self> {
        let points = run.summary.as_ref()?.listed(fact);
        let label = label.or(run.text("app")).map_or(run.stem(), String::from);
        let app = run.text("app").unwrap_or_default().into();
        (!points.is_empty()).then_some(Self { label, app, points })
    }
}

impl Sweep {
    /// Draws from arguments as typed: the setting if one is needed, then `LABEL:FILE`, `FILE` or
    /// `FOLDER`.
    pub fn draw_from_args(self, args: &[String]) -> Result<(Chart, Option<Table>, Remarks)> {
        let mut remarks = Remarks::default();
        let (mut chart, mut table) = match self {
            Self::Overhead => {
                let runs = NamedRun::all(args, overhead::is_wanted, &mut remarks)?;
                return Ok((overhead::draw(&runs, &mut remarks)?, None, remarks));
            }
            Self::Translation => {
                let runs = read(args, formats::translation::FACT, &mut remarks)?;
                (translation::chart(&runs), translation::table(&runs))
            }
            Self::Allocation => {
                let runs = read(args, formats::translation::FACT, &mut remarks)?;
                (allocation::chart(&runs)?, allocation::table(&runs))
            }
            Self::Delay => {
                let runs = read(args, formats::far_memory::FACT, &mut remarks)?;
                (far_memory::delay_chart(&runs), far_memory::table(&runs))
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
        table.add_caveat(remarks.caveat());
        Ok((chart, Some(table), remarks))
    }
}

fn read<T: DeserializeOwned>(
    args: &[String],
    fact: &str,
    remarks: &mut Remarks,
) -> Result<Vec<Points<T>>> {
    let runs = NamedRun::all(args, |run| run.text("workload") == Some(fact), remarks)?;
    NamedRun::read_each(&runs, remarks, |named, remarks| {
        remarks.summary(&named.data.file)?;
        let stem = named.run.stem();
        Points::of(&named.run, fact, named.label.as_deref())
            .with_context(|| format!("{stem} has no measurements; keep the run's .json beside it"))
    })
}
