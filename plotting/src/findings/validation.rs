//! Sections 6 and 7 of the paper: how true and how fast the simulator is.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::PaperRun::*;
use super::{Finding, Judge, Judgement, Pair, Time, labelled, table};
use crate::figures::cycles::gap_times;
use crate::figures::insertions::each_batch;
use crate::report;
use crate::sweeps::overhead;
use crate::tables::compression::{fits_in_host, in_paper};
use crate::{Figure, Remarks, Run, Tabulation, Tail, insertion_times, statistics, touch_times};

const GUEST_AND_HOST: [&str; 2] = ["guest", "no guest"];

pub const FIG_3A: Finding = Finding {
    id: "fig3a",
    title: "Figure 3a: the host's activity is hidden from the clock",
    paper: "Up to the 99th percentile, the gaps between readings of the TSC are within tens of nanoseconds of a real machine's.",
    rule: "the 99th percentiles differ by under 100 ns",
    paper_runs: &[TimeLoop, TimeLoopOnHost],
    judge: Judge::Runs(|runs| {
        let pair = Pair::new(runs, GUEST_AND_HOST, "out");
        let [[guest, host]] = pair.at(gap_times, [0.99])?;
        let ours = format!("The 99th percentile is {guest} in the guest and {host} with no guest.");
        let figure = pair.draw(Figure::DerivCyclesCdf, Tail::CloseToOne)?;
        let holds = (guest.0 - host.0).abs() < 100e-9;
        Ok(Judgement::new(holds, ours, [figure]))
    }),
};

pub const FIG_3B: Finding = Finding {
    id: "fig3b",
    title: "Figure 3b: the time to touch a page is preserved",
    paper: "With the host hard at work, the time to touch a page is within 2.5 µs of a real machine's.",
    rule: "the medians and the 99th percentiles each differ by at most 2.5 µs",
    paper_runs: &[Touch, TouchOnHost],
    judge: Judge::Runs(|runs| {
        let pair = Pair::new(runs, GUEST_AND_HOST, "out");
        let times @ [[guest, host], [guest_99, host_99]] = pair.at(touch_times, [0.5, 0.99])?;
        let holds = times.iter().all(|[a, b]| (a.0 - b.0).abs() <= 2.5e-6);
        let ours = format!(
            "The median is {guest} in the guest and {host} with no guest; the 99th percentile, {guest_99} and {host_99}."
        );
        let figure = pair.draw(Figure::TouchCdf, Tail::Linear)?;
        Ok(Judgement::new(holds, ours, [figure]))
    }),
};

pub const FIG_3C: Finding = Finding {
    id: "fig3c",
    title: "Figure 3c: memcached's insertions take constant time",
    paper: "The time for 100 insertions stays level as a terabyte fills, and matches a real machine's.",
    rule: "the last quarter's median is within a factor of 1.5 of the first's, and the whole run's within 2 of that with no guest",
    paper_runs: &[Memcached, MemcachedOnHost],
    judge: Judge::Runs(|runs| {
        let pair = Pair::new(runs, GUEST_AND_HOST, "out");
        let (is_level, trend) = trend(runs[0])?;
        let [[guest, host]] = pair.at(insertion_times, [0.5])?;
        let ours = format!("{trend} Overall it is {guest}, and {host} with no guest.");
        let figure = pair.draw(Figure::MemcachedTimePerOp, Tail::Linear)?;
        let holds = is_level && within(2.0, guest, host);
        Ok(Judgement::new(holds, ours, [figure]))
    }),
};

pub const FIG_4A: Finding = Finding {
    id: "fig4a",
    title: "Figure 4a: a busy host does not show",
    paper: "memcached's timings are much the same while the host builds a kernel.",
    rule: "the medians are within a factor of 1.25",
    paper_runs: &[Memcached, MemcachedBusyHost],
    judge: Judge::Runs(|runs| {
        let pair = Pair::new(runs, ["idle host", "busy host"], "out");
        let [[idle, busy]] = pair.at(insertion_times, [0.5])?;
        let ours = format!(
            "The median for 100 insertions is {idle} on an idle host and {busy} on a busy one."
        );
        let figure = pair.draw(Figure::MemcachedTimePerOp, Tail::Linear)?;
        Ok(Judgement::new(within(1.25, idle, busy), ours, [figure]))
    }),
};

pub const FIG_4B: Finding = Finding {
    id: "fig4b",
    title: "Figure 4b: trends survive on several cores",
    paper: "With several cores the timings are noisier, but insertions still take constant time.",
    rule: "the last quarter's median is within a factor of 1.5 of the first's",
    paper_runs: &[MemcachedAllCores, MemcachedOnHost],
    judge: Judge::Runs(|runs| {
        let (is_level, ours) = trend(runs[0])?;
        let pair = Pair::new(runs, GUEST_AND_HOST, "out");
        let figure = pair.draw(Figure::MemcachedCdf, Tail::Linear)?;
        Ok(Judgement::new(is_level, ours, [figure]))
    }),
};

pub const FIG_4C: Finding = Finding {
    id: "fig4c",
    title: "Figure 4c: misses in caches and TLBs are not hidden",
    paper: "Scattered accesses are slower in a simulation, so studies of caches and TLBs may be inaccurate.",
    rule: "the 90th percentile is over 1.1 times that with no guest",
    paper_runs: &[Locality, LocalityOnHost],
    judge: Judge::Runs(|runs| {
        let pair = Pair::new(runs, GUEST_AND_HOST, "nonlocal");
        let [[guest, host]] = pair.at(gap_times, [0.9])?;
        let ours = format!(
            "The 90th percentile of a random store is {guest} in the guest and {host} with no guest."
        );
        let figure = pair.draw(Figure::DerivCyclesCdf, Tail::Linear)?;
        Ok(Judgement::new(guest.0 > 1.1 * host.0, ours, [figure]))
    }),
};

pub const TABLE_2: Finding = Finding {
    id: "table2",
    title: "Table 2: data-oblivious workloads compress by hundreds",
    paper: "memcached compresses 215:1, redis 231:1 and Metis 327:1; NAS CG, with its own data, 16:1.",
    rule: "the first three each reach 100:1, with more data than the host has memory",
    paper_runs: &[Memcached, Redis, Matrix, Cg],
    judge: Judge::Runs(|runs| {
        let (mut reached, mut parts) = (Vec::new(), Vec::new());
        for run in runs {
            let (name, _) = in_paper(run).context("a run is of the wrong workload")?;
            let ratio = run.summary.as_ref().and_then(|it| it.compression_ratio);
            let ratio = ratio.filter(|_| !fits_in_host(run));
            reached.push(ratio.map(|ratio| ratio >= 100.0));
            parts.push(match ratio {
                Some(ratio) => format!("{name} {ratio:.0}:1"),
                None => format!("{name} fits in the host"),
            });
        }
        let holds = (reached.into_iter().take(3)).fold_options(true, |all, one| all && one);
        let table = table(Tabulation::Table2, runs)?;
        Ok(Judgement::new(holds, parts.join("; ") + ".", [table]))
    }),
};

pub const FIG_5: Finding = Finding {
    id: "fig5",
    title: "Figure 5: the slowdown grows with the cores",
    paper: "memcached runs 12 to 16 times slower than its guest's clock on one core, and 25 to 48 times on six.",
    rule: "the slowdown is greater with the most cores than with one",
    paper_runs: &[Memcached, MemcachedHalfTheCores, MemcachedAllCores],
    judge: Judge::Runs(|runs| {
        let (mut slowdowns, mut parts) = (Vec::new(), Vec::new());
        for run in runs {
            let summary = run.summary()?;
            let slowdown = summary.slowdown().context("a run has no guest time")?;
            parts.push(format!("{slowdown:.1} on {}", summary.machine.cores));
            slowdowns.push(slowdown);
        }
        parts.dedup();
        let ours = format!("By cores, the slowdown is {}.", parts.join(", "));
        let chart = overhead::draw(&labelled(runs, Some("memcached")), &mut Remarks::default())?;
        let holds = slowdowns.last() > slowdowns.first();
        Ok(Judgement::new(holds, ours, [report::figure(&chart, "")]))
    }),
};

/// Whether a fill ends as fast as it began, and a sentence on that.
fn trend(run: &Run) -> Result<(bool, String)> {
    let mut times = Vec::new();
    each_batch(&run.file("out"), &mut Remarks::default(), |batch| {
        times.push(batch.elapsed.as_secs_f64());
        Ok(())
    })?;
    let quarter = times.len().div_ceil(4);
    let median = |start| Time(statistics::median(&times[start..][..quarter]));
    let (first, last) = (median(0), median(times.len() - quarter));
    let sentence = format!(
        "The median for 100 insertions is {first} in the first quarter and {last} in the last."
    );
    Ok((within(1.5, first, last), sentence))
}

fn within(factor: f64, Time(a): Time, Time(b): Time) -> bool {
    a.max(b) <= factor * a.min(b)
}
