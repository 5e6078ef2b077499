//! The kernel's trace of slow page faults.

use std::fs::{self, File};
use std::io::Read;
use std::time::Duration;

use anyhow::Result;

use crate::monitors::Sampler;
use crate::procfs;
use crate::sink::Sink;

const ENABLE: &str = "/proc/pftrace_enable";
const RECORD_BYTES: usize = 64;
/// The marks `SWAP` and `NOT_ANON`, whose faults the original's BPF script leaves out.
const OF_FILE_OR_SWAP: u64 = 0b11 << 6;
const LATENCIES: &str = "bpf_pftrace";

pub struct Trace {
    records: File,
    buffer: Vec<u8>,
    /// With this, the result is lines of nanoseconds in place of records.
    tsc_khz: Option<u64>,
}

impl Trace {
    pub fn start(threshold_cycles: u64, tsc_khz: Option<u64>) -> Result<Self> {
        // Touched now, so that its faults are not in the trace.
        let buffer = vec![1; 1 << 20];
        procfs::set("/proc/pftrace_threshold", threshold_cycles)?;
        procfs::set(ENABLE, 1)?;
        Ok(Self {
            records: File::open("/proc/pftrace")?,
            buffer,
            tsc_khz,
        })
    }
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

impl Sampler for Trace {
    fn interval(&self) -> Option<Duration> {
        Some(Duration::from_millis(500))
    }

    fn sample(&mut self, sink: &mut Sink) -> Result<()> {
        loop {
            let length = self.records.read(&mut self.buffer)?;
            let records = &self.buffer[..length];
            match self.tsc_khz {
                Some(tsc_khz) => sink.append(LATENCIES, nanos(records, tsc_khz))?,
                None => sink.bytes("pftrace", records)?,
            }
            if length < self.buffer.len() {
                return Ok(());
            }
        }
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        procfs::set(ENABLE, 0)?;
        self.sample(sink)?;
        let rejected = fs::read_to_string("/proc/pftrace_rejected")?;
        match self.tsc_khz {
            Some(_) => sink.append(LATENCIES, [format!("fast: {}", fast_faults(&rejected)?)])?,
            None => sink.bytes("rejected", rejected.as_bytes())?,
        }
        match procfs::number("/proc/pftrace_discarded_from_error")? {
            0 => Ok(()),
            lost => sink.warn(format!("the trace lost {lost} faults; raise its threshold")),
        }
    }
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
