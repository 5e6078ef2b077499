//! Reads the TSC again and again. Any long gap is an interrupt, or time that the host let show.

use anyhow::Result;
use formats::workload::TimeLoop;

use crate::sink::Sink;
use crate::tsc;

/// The readings between two reports. They outlast a timer tick, which shorter ones can keep missing.
const BATCH: usize = 1 << 20;
const READING_BYTES: u64 = size_of::<u64>() as u64;

pub fn run(&TimeLoop { readings }: &TimeLoop, sink: &mut Sink) -> Result<()> {
    // Not zeros, so that its pages are faulted in now.
    let mut stamps = vec![u64::MAX; BATCH];
    let (mut done, mut timed_cycles, mut first) = (0, 0, None);
    let total_bytes = readings * READING_BYTES;
    sink.progress(0, total_bytes)?;

    while done < readings {
        stamps.truncate((readings - done).try_into()?);
        let start = tsc::now();
        stamps.fill_with(tsc::now);

        // The series goes on from where the last batch ended, without the pause.
        let origin = *first.get_or_insert(start) + timed_cycles;
        let elapsed = |stamp: &u64| stamp.saturating_sub(start);
        sink.append("out", stamps.iter().map(|stamp| origin + elapsed(stamp)))?;
        timed_cycles += stamps.last().map_or(0, elapsed);
        done += stamps.len() as u64;
        sink.progress(done * READING_BYTES, total_bytes)?;
    }
    sink.fact("readings", done)?;
    sink.fact("timed_cycles", timed_cycles)
}
