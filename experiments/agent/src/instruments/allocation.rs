//! What a process has mapped as time goes by, by permission.

use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use formats::translation::Allocation;

use crate::monitors::{Sampler, Schedule};
use crate::procfs::{self, Stats};

const INTERVAL: Duration = Duration::from_millis(20);
/// Later samples are this share of the time so far apart, so that an hour has about 300.
const SPACING: f64 = 1.0 / 32.0;

pub struct History {
    pid: u32,
    start: Instant,
    samples: Vec<Allocation>,
}

impl History {
    /// Samples `pid` while `work` goes on, which slows it. The process may end before that does.
    pub fn during<T>(pid: u32, work: impl FnOnce() -> Result<T>) -> Result<Self> {
        let (start, mut due) = (Instant::now(), Duration::ZERO);
        let first = sample(pid, start);
        let sampler = Sampler::new(Some(INTERVAL), move |out: &mut Sender<_>, _| {
            if start.elapsed() >= due {
                due = start.elapsed().mul_f64(1.0 + SPACING);
                out.send(sample(pid, start))?;
            }
            Ok(())
        });
        let (out, later) = mpsc::channel();
        let schedule = Schedule::start(vec![sampler], start, &out);
        let result = work();
        schedule.finish()?;
        result?;
        let samples = [first].into_iter().chain(later.try_iter());
        Ok(Self {
            pid,
            start,
            samples: samples.flatten().collect(),
        })
    }

    /// Adds a last sample, if the process is still there.
    pub fn finish(mut self) -> Vec<Allocation> {
        self.samples.extend(sample(self.pid, self.start));
        self.samples
    }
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
