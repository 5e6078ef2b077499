//! The kernel's trace of slow page faults.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use anyhow::Result;

use crate::monitors::{Sampler, Turn};
use crate::procfs;
use crate::sink::Sink;

const INTERVAL: Duration = Duration::from_millis(500);
const ENABLE: &str = "/proc/pftrace_enable";
const RECORD_BYTES: usize = 64;
/// The marks `SWAP` and `NOT_ANON`, whose faults the original's BPF script leaves out.
const OF_FILE_OR_SWAP: u64 = 0b11 << 6;
const LATENCIES: &str = "bpf_pftrace";

/// With `tsc_khz`, the result is lines of nanoseconds in place of records.
pub fn start(threshold_cycles: u64, tsc_khz: Option<u64>) -> Result<Sampler> {
    // Touched now, so that its faults are not in the trace.
    let mut buffer = vec![1; 1 << 20];
    procfs::set("/proc/pftrace_threshold", threshold_cycles)?;
    procfs::set(ENABLE, 1)?;
    let mut trace = File::open("/proc/pftrace")?;
    let mut drain = move |sink: &mut Sink| loop {
        let length = trace.read(&mut buffer)?;
        match tsc_khz {
            Some(tsc_khz) => sink.append(LATENCIES, nanos(&buffer[..length], tsc_khz))?,
            None => sink.bytes("pftrace", &buffer[..length])?,
        }
        if length < buffer.len() {
            return Ok(());
        }
    };
    Ok(Sampler::new(Some(INTERVAL), move |sink, turn| {
        if turn == Turn::Periodic {
            return drain(sink);
        }
        procfs::set(ENABLE, 0)?;
        drain(sink)?;
        let rejected = procfs::read("/proc/pftrace_rejected")?;
        match tsc_khz {
            Some(_) => sink.append(LATENCIES, [format!("fast: {}", fast_faults(&rejected)?)])?,
            None => sink.bytes("rejected", rejected.as_bytes())?,
        }
        match procfs::number("/proc/pftrace_discarded_from_error")? {
            0 => Ok(()),
            lost => sink.warn(format!("the trace lost {lost} faults; raise its threshold")),
        }
    }))
}

fn nanos(records: &[u8], tsc_khz: u64) -> impl Iterator<Item = u64> {
    records.chunks(RECORD_BYTES).filter_map(move |record| {
        let [marks, start, end] = [0, 1, 2].map(|at| u64::from_le_bytes(record.as_chunks().0[at]));
        (marks & OF_FILE_OR_SWAP == 0).then(|| end.saturating_sub(start) * 1_000_000 / tsc_khz)
    })
}

fn fast_faults(rejected: &str) -> Result<u64> {
    let pairs = rejected
        .split_whitespace()
        .filter_map(|pair| pair.split_once(':'));
    let counts = pairs.map(|(marks, count)| match u64::from_str_radix(marks, 16)? {
        marks if marks & OF_FILE_OR_SWAP == 0 => Ok(count.parse::<u64>()?),
        _ => Ok(0),
    });
    counts.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latencies_leave_out_files_and_swap() {
        let record = |marks: u64| [marks, 100, 3100, 0, 0, 0, 0, 0].map(u64::to_le_bytes);
        let records = [record(1), record(0x180), record(0x40)].concat();
        assert_eq!(
            nanos(records.as_flattened(), 2_000_000).collect::<Vec<_>>(),
            [1500]
        );
        assert_eq!(fast_faults("20000:7 180:5 0:1 \n").unwrap(), 8);
    }
}
