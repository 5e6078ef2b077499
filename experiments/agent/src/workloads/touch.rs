//! Stores one byte in each page of a new mapping, and times every store.

use anyhow::Result;
use formats::lines::{HistogramLine, TouchLine};
use formats::size::PAGE;
use formats::workload::{Pattern, Sampling, Touch};
use hdrhistogram::Histogram;

use crate::memory::{self, Mapping, PAGE_BYTES};
use crate::sink::Sink;
use crate::{huge_pages, tsc};

/// The pages timed between two reports: 256 MiB, unless the mapping is small.
const BATCH_PAGES: usize = 1 << 16;
const FEWEST_BATCHES: usize = 8;

pub fn run(settings: &Touch, sink: &mut Sink) -> Result<()> {
    let total_bytes = memory::to_fill(settings.size, sink)?;
    let mut mapping = Mapping::new(total_bytes, settings.prefault)?;
    let memory = mapping.bytes();
    let pages = memory.len() / PAGE_BYTES;
    let batch_pages = BATCH_PAGES.min(pages / FEWEST_BATCHES);
    let step = u8::from(settings.pattern == Pattern::Counter);

    // Not zeros, so that its pages are faulted in now.
    let mut stamps = vec![u64::MAX; batch_pages];
    let mut record = Record::new(settings.sampling, pages as u64)?;
    let (mut value, mut filled_bytes) = (0, 0);
    sink.progress(0, total_bytes)?;

    for batch in memory.chunks_mut(batch_pages * PAGE_BYTES) {
        let stamps = &mut stamps[..batch.len() / PAGE_BYTES];
        let start = tsc::now();
        for (page, stamp) in batch.chunks_exact_mut(PAGE_BYTES).zip(&mut *stamps) {
            // SAFETY: the pointer comes from a live, non-empty slice.
            unsafe { page.as_mut_ptr().write_volatile(value) };
            *stamp = tsc::now();
            value = value.wrapping_add(step);
        }

        if let Some(record) = &mut record {
            let samples = record.add(start, stamps);
            sink.append("out", samples.into_iter().map(TouchLine::Sample))?;
            sink.header("out", record.header())?;
        }
        filled_bytes += batch.len() as u64;
        sink.progress(filled_bytes, total_bytes)?;
    }
    let Some(record) = record else {
        return Ok(());
    };
    huge_pages::record(std::process::id(), sink)?;
    record.finish(sink)
}

/// Joins timed batches into one series, with the pauses between them cut out.
struct Record {
    stride: u64,
    until_sample: u64,
    first: Option<u64>,
    elapsed: u64,
    histogram: Histogram<u64>,
}

impl Record {
    fn new(sampling: Sampling, pages: u64) -> Result<Option<Record>> {
        let stride = match sampling {
            Sampling::Off => return Ok(None),
            Sampling::Even => pages.div_ceil(TouchLine::MAX_SAMPLES),
            Sampling::Every => 1,
        };
        let histogram = Histogram::new_with_max(1 << 44, 3)?;
        Ok(Some(Record {
            stride,
            until_sample: stride,
            first: None,
            elapsed: 0,
            histogram,
        }))
    }

    /// Takes the stamps of a batch that began at `start`, and returns its samples.
    fn add(&mut self, start: u64, stamps: &[u64]) -> Vec<u64> {
        let first = *self.first.get_or_insert(start);
        let mut samples = Vec::new();
        let mut previous = start;
        for &stamp in stamps {
            let cycles = stamp.saturating_sub(previous);
            previous = stamp;
            self.histogram.saturating_record(cycles);
            self.elapsed += cycles;
            self.until_sample -= 1;
            if self.until_sample == 0 {
                self.until_sample = self.stride;
                samples.push(first + self.elapsed);
            }
        }
        samples
    }

    fn header(&self) -> impl Iterator<Item = TouchLine> {
        let first = self.first.unwrap_or_default();
        let span = [
            TouchLine::First(first),
            TouchLine::Last(first + self.elapsed),
        ];
        let stride = (self.stride > 1).then_some(TouchLine::Stride(self.stride));
        span.into_iter().chain(stride)
    }

    fn finish(self, sink: &mut Sink) -> Result<()> {
        let lines = self.histogram.iter_recorded().map(|bucket| HistogramLine {
            cycles: self.histogram.median_equivalent(bucket.value_iterated_to()),
            count: bucket.count_at_value(),
        });
        sink.append(HistogramLine::EXTENSION, lines)?;
        sink.fact("filled_bytes", self.histogram.len() * PAGE)?;
        sink.fact("pages", self.histogram.len())?;
        sink.fact("sample_stride", self.stride)?;
        sink.fact("timed_cycles", self.elapsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_between_batches_are_cut_out() {
        let mut record = Record::new(Sampling::Every, 4).unwrap().unwrap();
        assert_eq!(record.add(100, &[110, 130]), [110, 130]);
        assert_eq!(record.add(9000, &[9005, 9006]), [135, 136]);
        assert!(
            record
                .header()
                .eq([TouchLine::First(100), TouchLine::Last(136)])
        );
    }

    #[test]
    fn samples_stay_even_across_batches_and_the_histogram_misses_none() {
        let mut record = Record::new(Sampling::Even, 2_500_000).unwrap().unwrap();
        assert_eq!(record.add(0, &[1, 2, 3, 4]), [3]);
        assert_eq!(record.add(50, &[51, 52, 53, 54, 55]), [6, 9]);
        assert_eq!(record.header().last(), Some(TouchLine::Stride(3)));
        assert_eq!(record.histogram.len(), 9);
    }
}
