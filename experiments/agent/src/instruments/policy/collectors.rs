//! What is recorded about an application's memory.

use std::fs;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use formats::policy::Collector;
use formats::size::{KIB, PAGE};
use formats::sysfs::MM_ECON;

use super::damon::Damon;
use super::perf_stat::PerfStat;
use super::process::{Pages, Process};
use super::trace::Trace;
use crate::monitors::Sampler;
use crate::sink::Sink;
use crate::{procfs, tsc};

const DAMON_INTERVAL: Duration = Duration::from_secs(1);

pub fn start(collector: Collector, process: Process) -> Result<Box<dyn Sampler>> {
    Ok(match collector {
        Collector::Smaps(interval) => Box::new(Smaps { process, interval }),
        Collector::UsedPages(interval) => Box::new(UsedPages {
            process,
            interval,
            ever: Vec::new(),
        }),
        Collector::PerfStat => Box::new(PerfStat::start(process)?),
        Collector::Histograms(interval) => Box::new(Histograms::start(interval)?),
        Collector::Trace { cycles } => Box::new(Trace::start(cycles, None)?),
        Collector::Latencies { nanos } => Box::new(Trace::start(
            nanos.saturating_mul(tsc::khz()) / 1_000_000,
            Some(tsc::khz()),
        )?),
        Collector::Damon(sampling) => Box::new(Accesses {
            damon: Damon::start(&[process], sampling)?,
            process,
            start: Instant::now(),
        }),
    })
}

struct Smaps {
    process: Process,
    interval: Duration,
}

impl Sampler for Smaps {
    fn interval(&self) -> Option<Duration> {
        Some(self.interval)
    }

    fn sample(&mut self, sink: &mut Sink) -> Result<()> {
        let dump = (self.process).unless_gone(|| Ok(fs::read(self.process.file("smaps"))?))?;
        sink.bytes("smaps", dump.as_deref().unwrap_or(b"none\n"))
    }
}

struct UsedPages {
    process: Process,
    interval: Duration,
    ever: Vec<Range<u64>>,
}

impl Sampler for UsedPages {
    fn interval(&self) -> Option<Duration> {
        Some(self.interval)
    }

    fn sample(&mut self, sink: &mut Sink) -> Result<()> {
        let now = (self.process).unless_gone(|| self.process.ranges(Pages::Used))?;
        self.ever.extend(now.unwrap_or_default());
        merge(&mut self.ever);
        let kib = self.ever.iter().map(|run| run.end - run.start).sum::<u64>() / KIB;
        sink.append("eagerprofile", [format!("Total: {kib} kB")])
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        self.sample(sink)?;
        let line = |run: &Range<u64>| match run.end - PAGE {
            last if last == run.start => format!("{last:X}"),
            last => format!("{:X} - {last:X}", run.start),
        };
        (self.ever.chunks(1 << 16))
            .try_for_each(|runs| sink.append("eagerprofile", runs.iter().map(line)))
    }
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

struct Histograms {
    paths: Vec<String>,
    interval: Option<Duration>,
}

impl Histograms {
    fn start(interval: Option<Duration>) -> Result<Self> {
        let mut paths = Vec::new();
        for entry in fs::read_dir("/proc")? {
            let path = entry?.path().display().to_string();
            if let Some(histogram) = path.strip_suffix("_nbins") {
                // Any write clears it.
                procfs::set(&path, procfs::number(&path)?)?;
                paths.push(histogram.into());
            }
        }
        paths
            .extend(["/proc/meminfo", "/proc/vmstat", &format!("{MM_ECON}/stats")].map(Into::into));
        procfs::set("/proc/mm_stats_enable", 1)?;
        Ok(Self { paths, interval })
    }
}

impl Sampler for Histograms {
    fn interval(&self) -> Option<Duration> {
        self.interval
    }

    fn sample(&mut self, sink: &mut Sink) -> Result<()> {
        self.paths.iter().try_for_each(|path| {
            let text = procfs::Stats::read(path)?.text;
            sink.append("mmstats", [format!("==> {path} <==\n{text}")])
        })
    }
}

struct Accesses {
    process: Process,
    damon: Damon,
    start: Instant,
}

impl Sampler for Accesses {
    fn interval(&self) -> Option<Duration> {
        Some(DAMON_INTERVAL)
    }

    fn sample(&mut self, sink: &mut Sink) -> Result<()> {
        let regions = self.process.unless_gone(|| self.damon.regions(0))?;
        let seconds = self.start.elapsed().as_secs_f64();
        let lines = regions.iter().flatten().map(|region| {
            let Range { start, end } = region.range;
            format!(
                "{seconds:.3} {start:#x} {end:#x} {} {}",
                region.accesses, region.age
            )
        });
        sink.append("damon", lines)
    }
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
