//! The figures of CBMM (USENIX ATC 2022), named after its scripts.

mod comparison;
mod faults;
mod measurements;
mod ranges;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub(crate) use comparison::{efficiencies, label, runtimes};
pub use faults::{fault_cdf, fault_tails};
pub use measurements::Measurement;

use crate::cbmm::latency::{Percentiles, parse_mhz};
use crate::{Chart, Remarks, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum CbmmFigure {
    /// What huge pages in each range of addresses save, as in Figure 1.
    HugeRanges,
    /// Runtimes beside unfragmented Linux's, by workload and kernel.
    Perf,
    /// The share of anonymous memory in huge pages, by kernel and workload.
    HpEfficiency,
    /// How rare the slowest page faults are.
    TailCdf,
    /// The distribution of page faults' latencies.
    Cdf,
}

impl CbmmFigure {
    /// Draws from arguments as typed, and from the values of `FREQ` and `SCALE`.
    pub fn draw_from_args(
        self,
        args: &[String],
        freq: &str,
        scale: &str,
    ) -> Result<(Chart, Option<Table>, Remarks)> {
        let mut remarks = Remarks::default();
        let tabled = |(chart, table)| (chart, Some(table));
        let (chart, table) = match (self, args) {
            (Self::Perf, [file]) => {
                let mut medians = measurements::load(Path::new(file), "Median", &mut remarks)?;
                // The microbenchmark would dwarf the real workloads in the mean.
                medians.retain(|median| median.workload != measurements::MICROBENCHMARK);
                tabled(runtimes(&medians).with_context(|| file.clone())?)
            }
            (Self::HpEfficiency, [file]) => {
                let shares = measurements::load(Path::new(file), "Efficiency", &mut remarks)?;
                tabled(efficiencies(&shares).with_context(|| file.clone())?)
            }
            (Self::HugeRanges, [file]) => tabled(ranges::draw(Path::new(file), &mut remarks)?),
            (Self::Perf | Self::HpEfficiency | Self::HugeRanges, _) => bail!("name one CSV file"),
            (Self::TailCdf, [nines, words @ ..]) => {
                let (spacing, curves) = (nines.parse()?, Percentiles::from_words(words)?);
                let (mhz, rates) = (parse_mhz(freq)?, parse_rates(scale)?);
                (fault_tails(&curves, spacing, mhz, rates.as_deref())?, None)
            }
            (Self::TailCdf, []) => bail!("nothing to draw; give K, and then the curves"),
            (Self::Cdf, words) => {
                let curves = Percentiles::from_words(words)?;
                (fault_cdf(&curves, parse_mhz(freq)?)?, None)
            }
        };
        Ok((chart, table, remarks))
    }
}

/// Reads `SCALE` as faults per ms. The original divides by a percentage, which makes its unit a
/// hundred of those.
fn parse_rates(text: &str) -> Result<Option<Vec<f64>>> {
    let rates = text.split_whitespace().map(|word| {
        let rate = word.parse().unwrap_or(f64::NAN);
        ensure!(
            (1e-12..1e12).contains(&rate),
            "SCALE has `{word}`; give a rate above zero for each curve, with spaces between"
        );
        Ok(rate * 100.0)
    });
    Ok(Some(rates.collect::<Result<Vec<_>>>()?).filter(|rates| !rates.is_empty()))
}
