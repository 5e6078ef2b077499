//! A run's latencies, and the lines in which YCSB reports them.

use anyhow::Result;
use hdrhistogram::Histogram;

#[derive(Clone, Copy)]
pub enum Operation {
    Read,
    Update,
    Insert,
    Scan,
    ReadModifyWrite,
}

const NAMES: [&str; 5] = ["READ", "UPDATE", "INSERT", "SCAN", "READ-MODIFY-WRITE"];

pub struct Report {
    pub cycles: u64,
    /// By operation.
    latencies: Vec<Histogram<u64>>,
}

impl Report {
    pub fn new() -> Result<Self> {
        let latencies = vec![Histogram::new(3)?; NAMES.len()];
        Ok(Self {
            cycles: 0,
            latencies,
        })
    }

    pub fn record(&mut self, operation: Operation, cycles: u64) -> Result<()> {
        Ok(self.latencies[operation as usize].record(cycles)?)
    }

    pub fn all(&self) -> Histogram<u64> {
        self.latencies.iter().cloned().sum()
    }

    pub fn lines(&self, tsc_khz: u64) -> Vec<String> {
        let micros = |cycles: f64| cycles * 1e3 / tsc_khz as f64;
        let throughput = self.all().len() as f64 * 1e6 / micros(self.cycles as f64);
        let mut lines = vec![
            format!("[OVERALL], RunTime(ms), {}", self.cycles / tsc_khz),
            format!("[OVERALL], Throughput(ops/sec), {throughput}"),
        ];
        for (name, times) in NAMES.iter().zip(&self.latencies) {
            if times.is_empty() {
                continue;
            }
            let whole = |cycles: u64| micros(cycles as f64).round();
            let quantile = |share| whole(times.value_at_quantile(share));
            let figures = [
                ("Operations", times.len() as f64),
                ("AverageLatency(us)", micros(times.mean())),
                ("MinLatency(us)", whole(times.min())),
                ("MaxLatency(us)", whole(times.max())),
                ("95thPercentileLatency(us)", quantile(0.95)),
                ("99thPercentileLatency(us)", quantile(0.99)),
                ("Return=OK", times.len() as f64),
            ];
            lines.extend(figures.map(|(what, value)| format!("[{name}], {what}, {value}")));
        }
        lines
    }
}
