//! The figures, named after the original's scripts.

mod cycles_cdf;
mod deriv_cycles_cdf;
mod memcached_cdf;
mod memcached_time_per_op;
mod touch_cdf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

pub use memcached_cdf::insertion_times;
pub use touch_cdf::touch_times;

use crate::{Chart, Input, Remarks, Tail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Figure {
    /// Time for 100 insertions, against memory filled.
    #[value(name = "memcached_gen_data-time_per_op")]
    MemcachedTimePerOp,
    /// The distribution of those times.
    #[value(name = "memcached_gen_data-time_per_op-cdf")]
    MemcachedCdf,
    /// The distribution of the time to touch a page.
    #[value(name = "time_mmap_touch-time_per_op-cdf")]
    TouchCdf,
    /// The distribution of the gaps in a list of timestamps.
    #[value(name = "time-elapsed-deriv-cycles-cdf")]
    DerivCyclesCdf,
    /// The distribution of a list of cycle counts.
    #[value(name = "time-elapsed-cycles-cdf")]
    CyclesCdf,
}

impl Figure {
    /// Draws from arguments as typed: `[linear|close_to_one] LABEL:FILE...`.
    pub fn draw_from_args(self, args: &[String]) -> Result<(Chart, Remarks)> {
        let tail = (args.first()).and_then(|word| Tail::from_str(word, true).ok());
        ensure!(
            tail.is_none() || self != Self::MemcachedTimePerOp,
            "{} applies only to a CDF",
            args[0]
        );
        let inputs = args.iter().skip(tail.iter().count()).map(|arg| arg.parse());
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        self.draw(&inputs, tail.unwrap_or(Tail::Linear))
    }

    pub fn draw(self, inputs: &[Input], tail: Tail) -> Result<(Chart, Remarks)> {
        ensure!(!inputs.is_empty(), "nothing to draw; add LABEL:FILE");
        let inputs = Vec::from_iter(inputs.iter().flat_map(Input::split));
        let mut remarks = Remarks::default();
        let mut chart = match self {
            Self::MemcachedTimePerOp => memcached_time_per_op::draw(&inputs, &mut remarks),
            Self::MemcachedCdf => memcached_cdf::draw(&inputs, tail, &mut remarks),
            Self::TouchCdf => touch_cdf::draw(&inputs, tail, &mut remarks),
            Self::DerivCyclesCdf => deriv_cycles_cdf::draw(&inputs, tail, &mut remarks),
            Self::CyclesCdf => cycles_cdf::draw(&inputs, tail, &mut remarks),
        }?;
        let caveats = Vec::from_iter(remarks.caveats.iter().copied());
        chart.caveat = (!caveats.is_empty()).then(|| caveats.join(", "));
        Ok((chart, remarks))
    }
}
