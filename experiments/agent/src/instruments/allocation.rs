//! What a process has mapped as time goes by, by permission.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use formats::translation::Allocation;

use crate::procfs::{self, Stats};

const FIRST_INTERVAL: Duration = Duration::from_millis(20);
/// At this many, every other sample is dropped and the interval doubles.
const MOST_SAMPLES: usize = 128;

/// Samples `pid` while `work` goes on. The process may end before that does.
pub fn watch<T>(pid: u32, work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Allocation>)> {
    let (working, ended) = mpsc::channel::<()>();
    let sampler = thread::spawn(move || {
        let (start, mut interval, mut samples) = (Instant::now(), FIRST_INTERVAL, Vec::new());
        samples.extend(sample(pid, start));
        while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            samples.extend(sample(pid, start));
            if samples.len() == MOST_SAMPLES {
                samples = samples.into_iter().step_by(2).collect();
                interval *= 2;
            }
        }
        samples.extend(sample(pid, start));
        samples
    });
    let result = work();
    drop(working);
    Ok((result?, sampler.join().expect("a panic ends the workload")))
}

fn sample(pid: u32, start: Instant) -> Result<Allocation> {
    Ok(Allocation {
        seconds: start.elapsed().as_secs_f64(),
        // Unlike smaps, this file costs nothing for each page.
        ..by_permission(
            &procfs::read(&format!("/proc/{pid}/maps"))?,
            Stats::status(pid)?.get("VmRSS")?,
        )?
    })
}

fn by_permission(maps: &str, resident_bytes: u64) -> Result<Allocation> {
    let mut sums = Allocation {
        resident_bytes,
        ..Allocation::default()
    };
    for line in maps.lines() {
        let (range, rest) = line
            .split_once(' ')
            .context("a mapping has no permissions")?;
        let (start, end) = range.split_once('-').context("a mapping has no end")?;
        let bytes = u64::from_str_radix(end, 16)? - u64::from_str_radix(start, 16)?;
        match rest.as_bytes() {
            [_, _, b'x', ..] => sums.executable_bytes += bytes,
            [_, b'w', ..] => sums.read_write_bytes += bytes,
            [b'r', ..] => sums.read_only_bytes += bytes,
            _ => {}
        }
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    #[test]
    fn reserved_addresses_count_for_nothing() {
        let maps = "0-1 r--p 0\n1-3 r-xp 0\n3-7 rw-p 0\n7-f ---p 0\n10-20 rw-s 0\n";
        let sums = super::by_permission(maps, 0).unwrap();
        assert_eq!(
            [
                sums.read_only_bytes,
                sums.executable_bytes,
                sums.read_write_bytes
            ],
            [1, 2, 20]
        );
    }
}
