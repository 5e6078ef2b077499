//! The figures, named after the original's scripts.

pub(crate) mod buddyinfo;
pub(crate) mod cycles;
pub(crate) mod insertions;
pub(crate) mod monitors;
pub(crate) mod overhead;
pub(crate) mod touch;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use formats::lines::CompactionLine;

pub use insertions::insertion_times;
pub use touch::touch_times;

use crate::run::Named;
use crate::thin::Thinned;
use crate::{Axis, Chart, Input, Mark, Remarks, Run, Scale, Tail};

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
    /// The duration and slowdown of memcached's runs, against their cores.
    Overhead,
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
        if self == Self::Overhead {
            return with_caveats(|remarks| {
                let runs = Named::all(args, overhead::is_wanted, remarks)?;
                overhead::draw(&runs, remarks)
            });
        }
        let inputs = args
            .iter()
            .skip(tail.iter().count())
            .map(|arg| Input::labelled(arg));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        self.draw(&inputs, tail.unwrap_or(Tail::Linear))
    }

    pub fn draw(self, inputs: &[Input], tail: Tail) -> Result<(Chart, Remarks)> {
        ensure!(!inputs.is_empty(), "nothing to draw; add LABEL:FILE");
        let inputs: Vec<_> = inputs
            .iter()
            .flat_map(|input| self.data_of(input).split())
            .collect();
        with_caveats(|remarks| match self {
            Self::MemcachedTimePerOp => insertions::time_per_op(&inputs, remarks),
            Self::MemcachedCdf => insertions::cdf(&inputs, tail, remarks),
            Self::MemcachedTimeElapsed => insertions::time_elapsed(&inputs, remarks),
            Self::TouchTimePerOp => touch::time_per_op(&inputs, remarks),
            Self::TouchCdf => touch::cdf(&inputs, tail, remarks),
            Self::TouchTimeElapsed => touch::time_elapsed(&inputs, remarks),
            Self::DerivCycles => cycles::gaps(&inputs, remarks),
            Self::DerivCyclesCdf => cycles::gaps_cdf(&inputs, tail, remarks),
            Self::CyclesCdf => cycles::values_cdf(&inputs, tail, remarks),
            Self::Buddyinfo => buddyinfo::draw(&inputs, remarks),
            Self::Overhead => {
                let named = inputs.iter().map(|input| {
                    let label = Some(input.label.clone());
                    Ok(Named {
                        label,
                        ..Named::of(&Run::of(&input.file)?)
                    })
                });
                overhead::draw(&named.collect::<Result<Vec<_>>>()?, remarks)
            }
        })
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
        let mut input = input.clone();
        match (
            beside(CompactionLine::LATENCY_EXTENSION),
            beside("out"),
            beside("local"),
        ) {
            (Some(latencies), ..)
                if self == Self::CyclesCdf && (names_a_run || extension == Some("out")) =>
            {
                input.file = latencies;
            }
            (_, Some(out), _) if names_a_run => input.file = out,
            (.., Some(local)) if names_a_run => {
                (input.file, input.nonlocal_file) = (local, beside("nonlocal"));
            }
            _ => {}
        }
        input
    }
}

pub(crate) fn with_caveats(
    draw: impl FnOnce(&mut Remarks) -> Result<Chart>,
) -> Result<(Chart, Remarks)> {
    let mut remarks = Remarks::default();
    let mut chart = draw(&mut remarks)?;
    chart.caveat = remarks.caveat();
    Ok((chart, remarks))
}

/// The name and the seconds of the unit that suits an axis whose longest time is `seconds`.
fn time_unit(seconds: f64) -> (&'static str, f64) {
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
    let series = inputs.iter().map(|input| {
        let mut points = Thinned::new();
        read(input, &mut points)?;
        let series = points.into_series(&input.label);
        ensure!(
            !series.points.is_empty(),
            "{} has no times above zero",
            input.file.display()
        );
        Ok(series)
    });
    Ok(Chart {
        x: Axis::new(x, Scale::Linear),
        y,
        mark,
        series: series.collect::<Result<_>>()?,
        caveat: None,
    })
}
