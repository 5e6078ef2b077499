//! What is recorded about an application's memory.

use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use formats::policy::{Collector, DamonIntervals};
use formats::size::{KIB, PAGE};
use formats::sysfs::MM_ECON;

use super::damon::Damon;
use super::process::{Pages, Process};
use super::{perf_stat, trace};
use crate::monitors::{Sampler, Turn};
use crate::sink::Sink;
use crate::{procfs, tsc};

const DAMON_INTERVAL: Duration = Duration::from_secs(1);

pub fn start(collector: Collector, process: Process) -> Result<Sampler> {
    match collector {
        Collector::Smaps(interval) => Ok(smaps(process, interval)),
        Collector::UsedPages(interval) => Ok(used_pages(process, interval)),
        Collector::PerfStat => perf_stat::start(process),
        Collector::Histograms(interval) => histograms(interval),
        Collector::Trace { cycles } => trace::start(cycles, None),
        Collector::Latencies { nanos } => {
            let cycles = nanos.saturating_mul(tsc::khz()) / 1_000_000;
            trace::start(cycles, Some(tsc::khz()))
        }
        Collector::Damon(sampling) => accesses(process, sampling),
    }
}

fn smaps(process: Process, interval: Duration) -> Sampler {
    Sampler::new(Some(interval), move |sink: &mut Sink, _| {
        let dump = process.unless_gone(|| Ok(fs::read(process.file("smaps"))?))?;
        sink.bytes("smaps", dump.as_deref().unwrap_or(b"none\n"))
    })
}

/// The total of the pages that have ever been seen in use, and at the end a list of them.
fn used_pages(process: Process, interval: Duration) -> Sampler {
    let mut ever = Vec::new();
    let line = |run: &Range<u64>| match run.end - PAGE {
        last if last == run.start => format!("{last:X}"),
        last => format!("{:X} - {last:X}", run.start),
    };
    Sampler::new(Some(interval), move |sink: &mut Sink, turn| {
        let now = process.unless_gone(|| process.ranges(Pages::Used))?;
        ever.extend(now.unwrap_or_default());
        merge(&mut ever);
        let kib = ever.iter().map(|run| run.end - run.start).sum::<u64>() / KIB;
        sink.append("eagerprofile", [format!("Total: {kib} kB")])?;
        if turn == Turn::Last {
            for runs in ever.chunks(1 << 16) {
                sink.append("eagerprofile", runs.iter().map(line))?;
            }
        }
        Ok(())
    })
}

fn merge(runs: &mut Vec<Range<u64>>) {
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let meets = next.start <= run.end;
        if meets {
            run.end = run.end.max(next.end);
        }
        meets
    });
}

fn histograms(interval: Option<Duration>) -> Result<Sampler> {
    let mut paths: Vec<String> = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let path = entry?.path().display().to_string();
        if let Some(histogram) = path.strip_suffix("_nbins") {
            // Any write clears it.
            procfs::set(&path, procfs::number(&path)?)?;
            paths.push(histogram.into());
        }
    }
    paths.extend(["/proc/meminfo", "/proc/vmstat", &format!("{MM_ECON}/stats")].map(Into::into));
    procfs::set("/proc/mm_stats_enable", 1)?;
    Ok(Sampler::new(interval, move |sink: &mut Sink, _| {
        paths.iter().try_for_each(|path| {
            let text = procfs::read(path)?;
            sink.append("mmstats", [format!("==> {path} <==\n{text}")])
        })
    }))
}

fn accesses(process: Process, sampling: DamonIntervals) -> Result<Sampler> {
    let (damon, started) = (Damon::start(&[process], sampling)?, Instant::now());
    let sample = move |sink: &mut Sink, _| {
        let regions = process.unless_gone(|| damon.regions(0))?;
        let seconds = started.elapsed().as_secs_f64();
        let lines = regions.iter().flatten().map(|region| {
            let (Range { start, end }, accesses, age) =
                (&region.range, region.accesses, region.age);
            format!("{seconds:.3} {start:#x} {end:#x} {accesses} {age}")
        });
        sink.append("damon", lines)
    };
    Ok(Sampler::new(Some(DAMON_INTERVAL), sample))
}

#[cfg(test)]
mod tests {
    #[test]
    fn runs_that_meet_become_one() {
        let mut runs = vec![7..9, 0..4, 1..2, 4..5];
        super::merge(&mut runs);
        assert_eq!(runs, [0..5, 7..9]);
    }
}
