//! Section 6 of the paper: how true the simulator is. Most controls leave the host's time visible.

use anyhow::Result;

use super::PaperRun::*;
use super::{Against, Finding, Judge, Judgement, Pair, Time};
use crate::figures::cycles::gap_times;
use crate::figures::insertions::each_batch;
use crate::{Figure, Remarks, Run, Tail, insertion_times, statistics, touch_times};

const GUEST_AND_HOST: [&str; 2] = ["guest", "no guest"];
/// A longer gap between two readings is an interruption.
const INTERRUPTION_SECONDS: f64 = 1e-6;
const FEWEST_INTERRUPTIONS: u64 = 3;
/// How far the end of a fill may be from its start.
const LEVEL: f64 = 1.5;

pub const FIG_3A: Finding = Finding {
    id: "fig3a",
    title: "Figure 3a: the host's activity is hidden from the clock",
    paper: "The gaps between readings of the TSC follow a real machine's, and up to the 99th percentile they are within tens of nanoseconds.",
    rule: "the 99th percentiles differ by under 100 ns, and the median gap of those over 1 µs is at most 1.2 times that with no guest. The control leaves time visible",
    judge: Judge::Runs {
        runs: &[TimeLoop, TimeLoopOnHost],
        control: &[Unhidden(&TimeLoop), TimeLoopOnHost],
        rule: |runs| {
            let pair = Pair::new(runs, GUEST_AND_HOST, "out");
            let gaps = pair.read(gap_times)?;
            let long = [
                gaps[0].above(INTERRUPTION_SECONDS)?,
                gaps[1].above(INTERRUPTION_SECONDS)?,
            ];
            let (tail, interruption) = (Against::at(0.99, &gaps), Against::at(0.5, &long));
            let passes = tail.seconds_apart() < 100e-9 && interruption.ratio() <= 1.2;
            Judgement::new(
                passes,
                [pair.draw(Figure::DerivCyclesCdf, Tail::CloseToOne)?],
            )
            .merit(
                "99th percentile gap, against no guest",
                "Within tens of ns",
                tail,
            )
            .merit("Median interruption", "Alike", interruption)
            .provided(
                long.iter().all(|it| it.count() >= FEWEST_INTERRUPTIONS),
                "a run was hardly interrupted",
            )
            .unless_failed_by_noise(runs[0])
        },
    },
};

pub const FIG_3B: Finding = Finding {
    id: "fig3b",
    title: "Figure 3b: the time to touch a page is preserved",
    paper: "With the host hard at work, the time to touch a page is within 2.5 µs of a real machine's.",
    rule: "the means are within a factor of 1.25, and the 99th percentiles within 2.5 µs, provided that the guest overcommits its host. The control leaves time visible",
    judge: Judge::Runs {
        runs: &[Touch, TouchOnHost],
        control: &[Unhidden(&Touch), TouchOnHost],
        rule: |runs| {
            let pair = Pair::new(runs, GUEST_AND_HOST, "out");
            let times = pair.read(touch_times)?;
            // With huge pages, too few touches fault for a percentile to tell.
            let (mean, tail) = (Against::means(&times), Against::at(0.99, &times));
            let passes = mean.is_within(1.25) && tail.seconds_apart() <= 2.5e-6;
            let judgement = Judgement::new(passes, [pair.draw(Figure::TouchCdf, Tail::Linear)?])
                .merit("Mean touch, against no guest", "Within 2.5 µs", mean)
                .merit("99th percentile", "Within 2.5 µs", tail);
            of_overcommitted(judgement, runs[0])
        },
    },
};

pub const FIG_3C: Finding = Finding {
    id: "fig3c",
    title: "Figure 3c: memcached's insertions take constant time",
    paper: "The time for 100 insertions stays level as a terabyte fills, and matches a real machine's.",
    rule: "the last quarter's median is within a factor of 1.5 of the first's, and the mean within 1.1 of that with no guest, provided that the guest overcommits its host. The control leaves time visible",
    judge: Judge::Runs {
        runs: &[Memcached, MemcachedOnHost],
        control: &[Unhidden(&Memcached), MemcachedOnHost],
        rule: |runs| level_and_near(runs, 1.1, Figure::MemcachedTimePerOp),
    },
};

pub const FIG_4A: Finding = Finding {
    id: "fig4a",
    title: "Figure 4a: a busy host does not show",
    paper: "memcached's timings are much the same while the host builds a kernel.",
    rule: "the means are within a factor of 1.1, provided that the guest overcommits its host. The control leaves time visible",
    judge: Judge::Runs {
        runs: &[MemcachedBusyHost, Memcached],
        control: &[Unhidden(&MemcachedBusyHost), Unhidden(&Memcached)],
        rule: |runs| {
            let pair = Pair::new(runs, ["busy host", "idle host"], "out");
            let mean = Against::means(&pair.read(insertion_times)?);
            let figure = pair.draw(Figure::MemcachedTimePerOp, Tail::Linear)?;
            let judgement = Judgement::new(mean.is_within(1.1), [figure]).merit(
                "100 insertions, busy against idle",
                "Alike",
                mean,
            );
            of_overcommitted(judgement, runs[0])
        },
    },
};

pub const FIG_4B: Finding = Finding {
    id: "fig4b",
    title: "Figure 4b: trends survive on several cores",
    paper: "With several cores the timings are noisier, but insertions still take constant time, and about as long as on a real machine.",
    rule: "the last quarter's median is within a factor of 1.5 of the first's, and the mean within 1.25 of that with no guest, provided that the guest overcommits its host. The control leaves time visible",
    judge: Judge::Runs {
        runs: &[MemcachedAllCores, MemcachedOnHost],
        control: &[Unhidden(&MemcachedAllCores), MemcachedOnHost],
        rule: |runs| level_and_near(runs, 1.25, Figure::MemcachedCdf),
    },
};

pub const FIG_4C: Finding = Finding {
    id: "fig4c",
    title: "Figure 4c: misses in caches and TLBs are not hidden",
    paper: "Scattered accesses are slower in a simulation, though nine in ten take at most 500 ns. Studies of caches and TLBs may be inaccurate.",
    rule: "the 90th percentile is over 1.1 times that with no guest, and at most 1 µs more, provided that the host is not emulated. The control's region fits the caches",
    judge: Judge::Runs {
        runs: &[Locality, LocalityOnHost],
        control: &[SmallLocality, SmallLocalityOnHost],
        rule: |runs| {
            let pair = Pair::new(runs, GUEST_AND_HOST, "nonlocal");
            let store = Against::at(0.9, &pair.read(gap_times)?);
            let passes = store.ratio() > 1.1 && store.seconds_apart() <= 1e-6;
            Ok(
                Judgement::new(passes, [pair.draw(Figure::DerivCyclesCdf, Tail::Linear)?])
                    .merit(
                        "90th percentile store, against no guest",
                        "Slower; 500 ns",
                        store,
                    )
                    .provided(
                        !runs[0].summary()?.clock.is_emulated(),
                        "an emulator has no caches and no real TLB",
                    ),
            )
        },
    },
};

/// Whether a fill ends as fast as it began, and is within `factor` of the one with no guest.
fn level_and_near(runs: &[&Run], factor: f64, figure: Figure) -> Result<Judgement> {
    let pair = Pair::new(runs, GUEST_AND_HOST, "out");
    let (trend, mean) = (
        trend(runs[0])?,
        Against::means(&pair.read(insertion_times)?),
    );
    let passes = trend.is_within(LEVEL) && mean.is_within(factor);
    let judgement = Judgement::new(passes, [pair.draw(figure, Tail::Linear)?])
        .merit("100 insertions, last quarter against first", "Level", trend)
        .merit("Their mean, against no guest", "Alike", mean);
    of_overcommitted(judgement, runs[0])
}

fn trend(run: &Run) -> Result<Against> {
    let mut times = Vec::new();
    each_batch(&run.file("out"), &mut Remarks::default(), |batch| {
        times.push(batch.elapsed.as_secs_f64());
        Ok(())
    })?;
    let quarter = times.len().div_ceil(4);
    let median = |start| Time(statistics::median(&times[start..][..quarter]));
    Ok(Against(median(times.len() - quarter), median(0)))
}

fn of_overcommitted(judgement: Judgement, guest: &Run) -> Result<Judgement> {
    let summary = guest.summary()?;
    let shortfall = "the guest fits in its host, which then has little to hide; raise --size";
    (judgement.provided(summary.guest_bytes > summary.host_bytes, shortfall))
        .unless_failed_by_noise(guest)
}
