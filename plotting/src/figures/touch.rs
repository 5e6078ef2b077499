//! Figures of a touch's `.out`.

use anyhow::Result;
use formats::lines::HistogramLine;
use formats::size::{GIB, PAGE};

use super::against;
use super::cycles::{Gap, each_gap, gap_times};
use crate::{Axis, Chart, Distribution, Input, Mark, Remarks, Scale, Tail, cdfs};

const TOUCHED: &str = "Memory touched (GiB)";
/// The original's script for elapsed time takes no rate, and assumes this one.
const ASSUMED_HZ: f64 = 3.5e9;

pub fn time_per_op(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time to touch a page (ms)", Scale::Log);
    against(TOUCHED, y, Mark::Points, inputs, |input, points| {
        let hz = remarks.cycles_per_second(input)?;
        each_gap(&input.file, remarks, |gap| {
            if gap.cycles > 0 {
                points.push(touched_gib(&gap), gap.cycles as f64 / hz * 1e3);
            }
            Ok(())
        })
    })
}

pub fn time_elapsed(inputs: &[Input], remarks: &mut Remarks) -> Result<Chart> {
    let y = Axis::new("Time elapsed (minutes)", Scale::Linear);
    against(TOUCHED, y, Mark::Lines, inputs, |input, points| {
        let hz = remarks.known_cycles_per_second(input)?.unwrap_or_else(|| {
            remarks.caveats.insert("3.5 GHz assumed");
            ASSUMED_HZ
        });
        each_gap(&input.file, remarks, |gap| {
            points.push(touched_gib(&gap), gap.total_cycles as f64 / hz / 60.0);
            Ok(())
        })
    })
}

pub fn cdf(inputs: &[Input], tail: Tail, remarks: &mut Remarks) -> Result<Chart> {
    let all = inputs.iter().map(|input| touch_times(input, remarks));
    let all = all.collect::<Result<Vec<_>>>()?;
    cdfs(&all, "Time to touch a page", "operations", tail)
}

/// The time to touch each page.
pub fn touch_times(input: &Input, remarks: &mut Remarks) -> Result<Distribution> {
    // A long run's `.out` is only a sample, but its histogram has every page.
    let histogram = input.file.with_extension(HistogramLine::EXTENSION);
    if !histogram.is_file() {
        return gap_times(input, remarks);
    }
    let mut times = Distribution::new(&input.label, remarks.cycles_per_second(input)?);
    remarks.each_line(&histogram, |line: HistogramLine| {
        times.record(line.cycles, line.count)
    })?;
    Ok(times)
}

fn touched_gib(gap: &Gap) -> f64 {
    gap.operations as f64 * PAGE as f64 / GIB as f64
}
