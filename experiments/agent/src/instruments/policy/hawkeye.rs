//! Our rendering of HawkEye's policy (Panwar et al., ASPLOS 2019), on DAMON and `MADV_COLLAPSE`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::Result;
use formats::policy::DamonIntervals;

use super::damon::{Damon, Region};
use super::process::{Pages, Process};
use crate::memory::{HUGE_PAGE_BYTES, PAGE_BYTES};
use crate::monitors::{Sampler, Turn};
use crate::sink::Sink;

const HUGE: u64 = HUGE_PAGE_BYTES as u64;
const SAMPLING: DamonIntervals = DamonIntervals {
    sample_us: 50_000,
    aggregate_us: 1_000_000,
};
/// khugepaged's pace, whose place this takes.
const PROMOTION_INTERVAL: Duration = Duration::from_secs(10);
const PROMOTIONS: usize = 8;
const ATTEMPTS: usize = 4 * PROMOTIONS;
const DEBLOAT_INTERVAL: Duration = Duration::from_secs(120);

/// Promotes the busiest memory of the process that has most to gain.
pub fn promoter(processes: Vec<Process>) -> Result<Sampler> {
    let (damon, mut promoted) = (Damon::start(&processes, SAMPLING)?, 0);
    let sample = move |sink: &mut Sink, turn| match turn {
        Turn::Periodic => promote(&processes, &damon).map(|count| promoted += count),
        Turn::Last => sink.fact("hawkeye_promotions", promoted),
    };
    Ok(Sampler::new(Some(PROMOTION_INTERVAL), sample))
}

/// Each 2 MiB's bytes in small pages, times how often they are accessed; the greatest first.
fn coverage(small: &[Range<u64>], regions: &[Region]) -> Vec<(u64, u64)> {
    let mut by_frame = BTreeMap::<u64, u64>::new();
    for range in small {
        for frame in (range.start / HUGE * HUGE..range.end).step_by(HUGE_PAGE_BYTES) {
            let part = range.start.max(frame)..range.end.min(frame + HUGE);
            let region =
                regions.get(regions.partition_point(|region| region.range.end <= part.start));
            let accesses = region.map_or(0, |region| region.accesses);
            *by_frame.entry(frame).or_default() += (part.end - part.start) * accesses;
        }
    }
    by_frame.retain(|_, score| *score > 0);
    let mut frames: Vec<_> = by_frame.into_iter().collect();
    frames.sort_by_key(|&(_, score)| Reverse(score));
    frames
}

/// Returns how many huge pages it has made.
fn promote(processes: &[Process], damon: &Damon) -> Result<usize> {
    let mut candidates = Vec::new();
    for (index, &process) in processes.iter().enumerate() {
        let frames = process.unless_gone(|| {
            let regions = damon.regions(index)?;
            Ok(coverage(&process.ranges(Pages::SmallAnonymous)?, &regions))
        })?;
        candidates.extend(frames.map(|frames| (process, frames)));
    }
    let overhead = |frames: &[(u64, u64)]| frames.iter().map(|(_, score)| score).sum::<u64>();
    let Some((process, frames)) = candidates.iter().max_by_key(|it| overhead(&it.1)) else {
        return Ok(0);
    };
    // A frame may not lie in one mapping, or there may be no huge page to be had.
    let collapse = |&(frame, _): &_| process.advise(frame..frame + HUGE, libc::MADV_COLLAPSE);
    let done = frames.iter().take(ATTEMPTS).flat_map(collapse);
    Ok(done.take(PROMOTIONS).count())
}

/// Splits a process's huge pages that are mostly zero, whereupon the kernel frees the zeros.
pub fn debloater(process: Process) -> Sampler {
    Sampler::new(Some(DEBLOAT_INTERVAL), move |_, turn| match turn {
        Turn::Periodic => process.unless_gone(|| debloat(process)).map(drop),
        Turn::Last => Ok(()),
    })
}

fn debloat(process: Process) -> Result<()> {
    let (memory, mut bytes) = (File::open(process.file("mem"))?, vec![0; HUGE_PAGE_BYTES]);
    for range in process.ranges(Pages::HugeAnonymous)? {
        for frame in range.step_by(HUGE_PAGE_BYTES) {
            // The process may unmap it at any time.
            let is_mapped = memory.read_exact_at(&mut bytes, frame).is_ok();
            let zeros = bytes.chunks(PAGE_BYTES).filter(|&it| it == [0; PAGE_BYTES]);
            if is_mapped && zeros.count() > HUGE_PAGE_BYTES / PAGE_BYTES / 2 {
                let _ = process.advise(frame..frame + PAGE_BYTES as u64, libc::MADV_COLD);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_and_full_frames_come_first_and_idle_ones_never() {
        let region = |frames: Range<u64>, accesses| Region {
            range: frames.start * HUGE..frames.end * HUGE,
            accesses,
            age: 0,
        };
        let regions = [region(0..1, 0), region(1..2, 3), region(2..4, 4)];
        let found = coverage(&[0..HUGE * 5 / 2, 3 * HUGE..4 * HUGE], &regions);
        let expected = [(3, 4), (1, 3), (2, 2)].map(|(at, score)| (at * HUGE, score * HUGE));
        assert_eq!(found, expected);
    }
}
