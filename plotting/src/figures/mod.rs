//! The figures, named after the original's scripts.

pub(crate) mod buddyinfo;
pub(crate) mod cycles;
pub(crate) mod insertions;
pub(crate) mod monitors;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use formats::lines::CompactionLine;
use itertools::Itertools;

pub use cycles::touch_times;
use cycles::{gap_times, latencies};
pub use insertions::insertion_times;

use crate::thin::Thinned;
use crate::{Axis, Chart, Distribution, Input, Mark, Remarks, Scale, Tail, cdfs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Figure {
    /// Time for 100 insertions, against memory filled.
    #[value(name = "memcached_gen_data-time_per_op")]
    MemcachedTimePerOp,
    /// The distribution of those times.
    #[value(name = "memcached_gen_data-time_per_op-cdf")]
    MemcachedCdf,
    /// Their sum, against memory filled.
    #[value(name = "memcached_gen_data-time_elapsed")]
    MemcachedTimeElapsed,
    /// Time to touch a page, against memory touched.
    #[value(name = "time_mmap_touch-time_per_op")]
    TouchTimePerOp,
    /// The distribution of those times.
    #[value(name = "time_mmap_touch-time_per_op-cdf")]
    TouchCdf,
    /// Their sum, against memory touched.
    #[value(name = "time_mmap_touch-time_elapsed")]
    TouchTimeElapsed,
    /// The gaps in a list of timestamps, in order.
    #[value(name = "time-elapsed-deriv-cycles")]
    DerivCycles,
    /// The distribution of those gaps.
    #[value(name = "time-elapsed-deriv-cycles-cdf")]
    DerivCyclesCdf,
    /// The distribution of a list of cycle counts.
    #[value(name = "time-elapsed-cycles-cdf")]
    CyclesCdf,
    /// Free memory by order, over time.
    #[value(name = "buddyinfo-over-time")]
    Buddyinfo,
}

impl Figure {
    /// Draws from arguments as typed: `[linear|close_to_one] LABEL:FILE...`.
    pub fn draw_from_args(self, args: &[String]) -> Result<(Chart, Remarks)> {
        let tail = (args.first()).and_then(|word| Tail::from_str(word, true).ok());
        let is_cdf = matches!(
            self,
            Self::MemcachedCdf | Self::TouchCdf | Self::DerivCyclesCdf | Self::CyclesCdf
        );
        ensure!(
            tail.is_none() || is_cdf,
            "{} applies only to a CDF",
            args[0]
        );
        let files = &args[usize::from(tail.is_some())..];
        let inputs: Vec<_> = files.iter().map(|arg| Input::labelled(arg)).try_collect()?;
        self.draw(&inputs, tail.unwrap_or(Tail::Linear))
    }

    pub fn draw(self, inputs: &[Input], tail: Tail) -> Result<(Chart, Remarks)> {
        ensure!(!inputs.is_empty(), "nothing to draw; add LABEL:FILE");
        let inputs = inputs.iter().flat_map(|input| self.data_of(input).split());
        let (inputs, mut remarks) = (inputs.collect_vec(), Remarks::default());
        let mut cdf = |read: ReadTimes, quantity, population| {
            let all: Vec<_> = (inputs.iter().map(|it| read(it, &mut remarks))).try_collect()?;
            cdfs(&all, quantity, population, tail)
        };
        let mut chart = match self {
            Self::MemcachedTimePerOp => insertions::time_per_op(&inputs, &mut remarks),
            Self::MemcachedCdf => cdf(insertion_times, "Time per 100 insertions", "operations"),
            Self::MemcachedTimeElapsed => insertions::time_elapsed(&inputs, &mut remarks),
            Self::TouchTimePerOp => cycles::time_per_touch(&inputs, &mut remarks),
            Self::TouchCdf => cdf(touch_times, "Time to touch a page", "operations"),
            Self::TouchTimeElapsed => cycles::time_touching(&inputs, &mut remarks),
            Self::DerivCycles => cycles::gaps(&inputs, &mut remarks),
            Self::DerivCyclesCdf => cdf(gap_times, "Time between measurements", "measurements"),
            Self::CyclesCdf => cdf(latencies, "Latency", "measurements"),
            Self::Buddyinfo => buddyinfo::draw(&inputs, &mut remarks),
        }?;
        chart.caveat = remarks.caveat();
        Ok((chart, remarks))
    }

    /// Goes from a run's stem or summary to its data, and from a compaction run's `.out` to its
    /// latencies. The paper's Table 5 names a run as if it were one file.
    fn data_of(self, input: &Input) -> Input {
        let beside = |extension| Some(input.file.with_extension(extension)).filter(|f| f.is_file());
        let extension = input.file.extension().unwrap_or_default().to_str();
        let names_a_run = match extension {
            Some("json" | "params") => true,
            Some("" | "out") => !input.file.exists(),
            _ => false,
        };
        let wants_latencies = self == Self::CyclesCdf && (names_a_run || extension == Some("out"));
        let mut input = input.clone();
        if wants_latencies && let Some(latencies) = beside(CompactionLine::LATENCY_EXTENSION) {
            input.file = latencies;
        } else if names_a_run && let Some(out) = beside("out") {
            input.file = out;
        } else if names_a_run && let Some(local) = beside("local") {
            (input.file, input.nonlocal_file) = (local, beside("nonlocal"));
        }
        input
    }
}

/// Reads the distribution of some times from a file.
pub(crate) type ReadTimes = fn(&Input, &mut Remarks) -> Result<Distribution>;

/// The name and the seconds of the unit that suits an axis whose longest time is `seconds`.
pub(crate) fn time_unit(seconds: f64) -> (&'static str, f64) {
    match seconds {
        7200.0.. => ("hours", 3600.0),
        300.0.. => ("minutes", 60.0),
        _ => ("seconds", 1.0),
    }
}

/// A series for each input, whose points `read` supplies, however many.
fn against(
    x: &str,
    y: Axis,
    mark: Mark,
    inputs: &[Input],
    mut read: impl FnMut(&Input, &mut Thinned) -> Result<()>,
) -> Result<Chart> {
    let mut all = Vec::new();
    for input in inputs {
        let mut points = Thinned::default();
        read(input, &mut points)?;
        let (mut series, file) = (points.into_series(&input.label), input.file.display());
        // Zero has no place on a logarithmic axis.
        (series.points).retain(|point| point.1 > 0.0 || y.scale != Scale::Log);
        ensure!(!series.points.is_empty(), "{file} has no times above zero");
        all.push(series);
    }
    Ok(Chart::new(Axis::new(x, Scale::Linear), y, mark, all))
}
