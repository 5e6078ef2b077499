//! Fault latencies from a kernel that has no trace of its own: nanoseconds, then `fast: COUNT`.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use crate::cbmm::latency::Latencies;
use crate::cbmm::number::truncated;
use crate::text::{each_line, quoted};

/// Reads fault latencies, converted to cycles if `mhz` is given. The faults that were only counted
/// are entered at the threshold.
pub fn latencies(lines: impl BufRead, threshold_ns: u64, mhz: Option<f64>) -> Result<Latencies> {
    let (mut latencies, mut is_whole) = (Latencies::default(), false);
    each_line(lines, |line, _| {
        let number = |text: &str| {
            let number = text.trim().parse::<u64>().ok();
            number.with_context(|| format!("{} must be nanoseconds or fast: COUNT", quoted(line)))
        };
        let fast = line.strip_prefix("fast:");
        is_whole |= fast.is_some();
        let (ns, count) = match fast {
            Some(count) => (threshold_ns, number(count)?),
            None => (number(line)?, 1),
        };
        let latency = mhz.map_or(ns, |mhz| truncated(ns as f64 * mhz / 1e3));
        latencies.record(latency, count)
    })?;
    ensure!(
        is_whole,
        "the line fast: COUNT is missing, and every percentile depends on it; repeat the run"
    );
    ensure!(latencies.count() > 0, "there are no faults; repeat the run");
    Ok(latencies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fast_faults_count_at_the_threshold() {
        let read = latencies(&b"9000\n5000\nfast: 98\n"[..], 500, Some(2000.0)).unwrap();
        let found = [50.0, 98.5, 100.0].map(|percentile| read.at(percentile));
        assert_eq!((read.count(), found), (100, [1000, 10_000, 18_000]));
        assert!(latencies(&b"9000\n"[..], 500, None).is_err());
    }
}
