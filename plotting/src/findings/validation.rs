//! Sections 6 and 7 of the paper: how true and how fast the simulator is.

use anyhow::{Context, Result};

use super::{Evidence, Finding, PaperRun, RunSet, figure, time};
use crate::figures::cycles::gap_times;
use crate::figures::insertions::each_batch;
use crate::tables::compression::{fits_in_host, in_paper};
use crate::{Figure, Input, Remarks, Tabulation, Tail, insertion_times, statistics, touch_times};

const GUEST: &str = "guest";
const HOST: &str = "no guest";

pub const FIG_3A: Finding = Finding {
    id: "fig3a",
    title: "Figure 3a: the host's activity is hidden from the clock",
    paper: "Up to the 99th percentile, the gaps between readings of the TSC are within tens of nanoseconds of a real machine's.",
    rule: "the 99th percentiles differ by under 100 ns",
    paper_runs: &[PaperRun::TimeLoop, PaperRun::TimeLoopOnHost],
    judge: |run_set| {
        let inputs = pair(run_set, PaperRun::TimeLoop, PaperRun::TimeLoopOnHost, "out")?;
        let at = |input| anyhow::Ok(gap_times(input, &mut Remarks::default())?.seconds_at(0.99));
        let (guest, host) = (at(&inputs[0])?, at(&inputs[1])?);
        Ok(Evidence {
            holds: Some((guest - host).abs() < 100e-9),
            ours: format!(
                "The 99th percentile is {} in the guest and {} with no guest.",
                time(guest),
                time(host)
            ),
            attachments: vec![figure(Figure::DerivCyclesCdf, &inputs, Tail::CloseToOne)?],
        })
    },
};

pub const FIG_3B: Finding = Finding {
    id: "fig3b",
    title: "Figure 3b: the time to touch a page is preserved",
    paper: "With the host hard at work, the time to touch a page is within 2.5 µs of a real machine's.",
    rule: "the medians and the 99th percentiles each differ by at most 2.5 µs",
    paper_runs: &[PaperRun::Touch, PaperRun::TouchOnHost],
    judge: |run_set| {
        let inputs = pair(run_set, PaperRun::Touch, PaperRun::TouchOnHost, "out")?;
        let at = |input| {
            let times = touch_times(input, &mut Remarks::default())?;
            anyhow::Ok([0.5, 0.99].map(|quantile| times.seconds_at(quantile)))
        };
        let (guest, host) = (at(&inputs[0])?, at(&inputs[1])?);
        Ok(Evidence {
            holds: Some(
                guest
                    .iter()
                    .zip(host)
                    .all(|(guest, host)| (guest - host).abs() <= 2.5e-6),
            ),
            ours: format!(
                "The median is {} in the guest and {} with no guest; the 99th percentile, {} and {}.",
                time(guest[0]),
                time(host[0]),
                time(guest[1]),
                time(host[1])
            ),
            attachments: vec![figure(Figure::TouchCdf, &inputs, Tail::Linear)?],
        })
    },
};

pub const FIG_3C: Finding = Finding {
    id: "fig3c",
    title: "Figure 3c: memcached's insertions take constant time",
    paper: "The time for 100 insertions stays level as a terabyte fills, and matches a real machine's.",
    rule: "the last quarter's median is within a factor of 1.5 of the first's, and the whole run's within 2 of that with no guest",
    paper_runs: &[PaperRun::Memcached, PaperRun::MemcachedOnHost],
    judge: |run_set| {
        let inputs = pair(
            run_set,
            PaperRun::Memcached,
            PaperRun::MemcachedOnHost,
            "out",
        )?;
        let (level, trend) = trend(&inputs[0])?;
        let (guest, host) = (median(&inputs[0])?, median(&inputs[1])?);
        Ok(Evidence {
            holds: Some(level && within(2.0, guest, host)),
            ours: format!(
                "{trend} Overall it is {}, and {} with no guest.",
                time(guest),
                time(host)
            ),
            attachments: vec![figure(Figure::MemcachedTimePerOp, &inputs, Tail::Linear)?],
        })
    },
};

pub const FIG_4A: Finding = Finding {
    id: "fig4a",
    title: "Figure 4a: a busy host does not show",
    paper: "memcached's timings are much the same while the host builds a kernel.",
    rule: "the medians are within a factor of 1.25",
    paper_runs: &[PaperRun::Memcached, PaperRun::MemcachedBusyHost],
    judge: |run_set| {
        let inputs = [
            run_set.input(PaperRun::Memcached, "idle host", "out")?,
            run_set.input(PaperRun::MemcachedBusyHost, "busy host", "out")?,
        ];
        let (idle, busy) = (median(&inputs[0])?, median(&inputs[1])?);
        Ok(Evidence {
            holds: Some(within(1.25, idle, busy)),
            ours: format!(
                "The median for 100 insertions is {} on an idle host and {} on a busy one.",
                time(idle),
                time(busy)
            ),
            attachments: vec![figure(Figure::MemcachedTimePerOp, &inputs, Tail::Linear)?],
        })
    },
};

pub const FIG_4B: Finding = Finding {
    id: "fig4b",
    title: "Figure 4b: trends survive on several cores",
    paper: "With several cores the timings are noisier, but insertions still take constant time.",
    rule: "the last quarter's median is within a factor of 1.5 of the first's",
    paper_runs: &[PaperRun::MemcachedAllCores, PaperRun::MemcachedOnHost],
    judge: |run_set| {
        let inputs = pair(
            run_set,
            PaperRun::MemcachedAllCores,
            PaperRun::MemcachedOnHost,
            "out",
        )?;
        let (level, ours) = trend(&inputs[0])?;
        Ok(Evidence {
            holds: Some(level),
            ours,
            attachments: vec![figure(Figure::MemcachedCdf, &inputs, Tail::Linear)?],
        })
    },
};

pub const FIG_4C: Finding = Finding {
    id: "fig4c",
    title: "Figure 4c: misses in caches and TLBs are not hidden",
    paper: "Scattered accesses are slower in a simulation, so studies of caches and TLBs may be inaccurate.",
    rule: "the 90th percentile is over 1.1 times that with no guest",
    paper_runs: &[PaperRun::Locality, PaperRun::LocalityOnHost],
    judge: |run_set| {
        let inputs = pair(
            run_set,
            PaperRun::Locality,
            PaperRun::LocalityOnHost,
            "nonlocal",
        )?;
        let at = |input| anyhow::Ok(gap_times(input, &mut Remarks::default())?.seconds_at(0.9));
        let (guest, host) = (at(&inputs[0])?, at(&inputs[1])?);
        Ok(Evidence {
            holds: Some(guest > 1.1 * host),
            ours: format!(
                "The 90th percentile of a random store is {} in the guest and {} with no guest.",
                time(guest),
                time(host)
            ),
            attachments: vec![figure(Figure::DerivCyclesCdf, &inputs, Tail::Linear)?],
        })
    },
};

pub const TABLE_2: Finding = Finding {
    id: "table2",
    title: "Table 2: data-oblivious workloads compress by hundreds",
    paper: "memcached compresses 215:1, redis 231:1 and Metis 327:1; NAS CG, with its own data, 16:1.",
    rule: "the first three each reach 100:1, with more data than the host has memory",
    paper_runs: &[
        PaperRun::Memcached,
        PaperRun::Redis,
        PaperRun::Matrix,
        PaperRun::Cg,
    ],
    judge: |run_set| {
        let (mut holds, mut parts) = (Some(true), Vec::new());
        for &paper_run in TABLE_2.paper_runs {
            let run = run_set.run(paper_run)?;
            let name = in_paper(run)
                .context("a run is of the wrong workload")?
                .workload;
            let ratio = run
                .summary
                .as_ref()
                .and_then(|summary| summary.compression_ratio);
            let ratio = ratio.filter(|_| !fits_in_host(run));
            parts.push(match ratio {
                Some(ratio) => format!("{name} {ratio:.0}:1"),
                None => format!("{name} fits in the host"),
            });
            if paper_run != PaperRun::Cg {
                holds = holds
                    .zip(ratio)
                    .map(|(so_far, ratio)| so_far && ratio >= 100.0);
            }
        }
        Ok(Evidence {
            holds,
            ours: parts.join("; ") + ".",
            attachments: vec![run_set.table(Tabulation::Table2, TABLE_2.paper_runs)?],
        })
    },
};

pub const FIG_5: Finding = Finding {
    id: "fig5",
    title: "Figure 5: the slowdown grows with the cores",
    paper: "memcached runs 12 to 16 times slower than its guest's clock on one core, and 25 to 48 times on six.",
    rule: "the slowdown is greater with the most cores than with one",
    paper_runs: &[
        PaperRun::Memcached,
        PaperRun::MemcachedHalfTheCores,
        PaperRun::MemcachedAllCores,
    ],
    judge: |run_set| {
        let (mut inputs, mut slowdowns, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        for &paper_run in FIG_5.paper_runs {
            let summary = run_set
                .run(paper_run)?
                .summary
                .as_ref()
                .context("a run has no summary")?;
            let slowdown = summary.slowdown().context("a run has no guest time")?;
            inputs.push(run_set.input(paper_run, "memcached", "out")?);
            parts.push(format!("{slowdown:.1} on {}", summary.machine.cores));
            slowdowns.push(slowdown);
        }
        parts.dedup();
        Ok(Evidence {
            holds: Some(slowdowns.last() > slowdowns.first()),
            ours: format!("By cores, the slowdown is {}.", parts.join(", ")),
            attachments: vec![figure(Figure::Overhead, &inputs, Tail::Linear)?],
        })
    },
};

fn pair(run_set: &RunSet, guest: PaperRun, host: PaperRun, extension: &str) -> Result<[Input; 2]> {
    Ok([
        run_set.input(guest, GUEST, extension)?,
        run_set.input(host, HOST, extension)?,
    ])
}

fn median(input: &Input) -> Result<f64> {
    Ok(insertion_times(input, &mut Remarks::default())?.seconds_at(0.5))
}

/// Whether a fill ends as fast as it began, and a sentence on that.
fn trend(input: &Input) -> Result<(bool, String)> {
    let mut times = Vec::new();
    each_batch(&input.file, &mut Remarks::default(), |batch| {
        times.push(batch.elapsed.as_secs_f64());
        Ok(())
    })?;
    let quarter = times.len().div_ceil(4);
    let [first, last] =
        [0, times.len() - quarter].map(|start| statistics::median(&times[start..][..quarter]));
    let sentence = format!(
        "The median for 100 insertions is {} in the first quarter and {} in the last.",
        time(first),
        time(last)
    );
    Ok((within(1.5, first, last), sentence))
}

fn within(factor: f64, a: f64, b: f64) -> bool {
    a.max(b) <= factor * a.min(b)
}
