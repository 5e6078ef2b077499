//! Section 8 of the paper: what Linux does with a huge memory.

use anyhow::{Result, ensure};
use formats::lines::CompactionLine;
use formats::size::MIB;
use formats::workload::Held;
use maud::Markup;

use super::PaperRun::*;
use super::{Against, Finding, Judge, Judgement, Pair, Time, table};
use crate::figures::buddyinfo::{self, Sample};
use crate::figures::cycles::latencies;
use crate::tables::{mem_init, reclaim};
use crate::{Figure, Remarks, Run, Tabulation, Tail, report, statistics};

/// The paper's smallest count is seven times this.
const FEWEST_RECLAIMED: f64 = 100_000.0;

pub const FIG_6A: Finding = Finding {
    id: "fig6a",
    title: "Figure 6: a mix of workloads fragments memory, and redis alone does not",
    paper: "Under the mix almost 100 GB, a tenth of memory, is free but in blocks too small for a huge page. redis alone causes no such thing.",
    rule: "such blocks, at their median over a run's last quarter, come to 1% of the guest's memory under the mix and not under redis, provided that redis had huge pages and that the mix made the kernel reclaim anonymous memory",
    judge: Judge::Runs {
        runs: &[FragmentedByRedis, FragmentedByMix],
        control: &[],
        rule: fragmentation,
    },
};

pub const FIG_6B: Finding = Finding {
    id: "fig6b",
    title: "Figure 6, not proactive: the same with proactive compaction off, as the paper's Linux had none",
    judge: Judge::Runs {
        runs: &[
            Unproactive(&FragmentedByRedis),
            Unproactive(&FragmentedByMix),
        ],
        control: &[],
        rule: fragmentation,
    },
    ..FIG_6A
};

fn fragmentation(runs: &[&Run]) -> Result<Judgement> {
    let redis = Fragmentation::of(runs[0], "redis alone")?;
    let mix = Fragmentation::of(runs[1], "The mix")?;
    let reclaimed = runs[1].fact("anonymous_pages_reclaimed").unwrap_or(0.0);
    Ok(Judgement::new(
        mix.percent >= 1.0 && redis.percent < 1.0,
        [mix.figure, redis.figure],
    )
    .merit("Free but fragmented, in the mix", "10%", mix.words)
    .merit("With redis alone", "None", redis.words)
    .merit(
        "Pages that the mix had reclaimed",
        "Memory runs low",
        reclaimed,
    )
    .provided(
        reclaimed > 0.0,
        "the mix never brought free memory down to the watermarks",
    )
    .provided(
        runs.iter()
            .all(|run| run.fact("anon_huge_bytes") > Some(0.0)),
        "redis had no huge pages",
    ))
}

struct Fragmentation {
    /// Of memory, that is free but fragmented late in the run.
    percent: f64,
    words: String,
    figure: Markup,
}

impl Fragmentation {
    fn of(run: &Run, title: &str) -> Result<Self> {
        let input = run.input(title, "out");
        let samples = buddyinfo::samples(&input.file, &mut Remarks::default())?;
        // The peak comes only as the workload is freed, which the paper does not show.
        let late = samples.last().map_or(0, |last| last.index / 4 * 3);
        let late = samples.iter().filter(|sample| sample.index >= late);
        let late: Vec<_> = late.map(Sample::fragmented_bytes).collect();
        ensure!(!late.is_empty(), "a run has no samples");
        let (bytes, guest_bytes) = (statistics::median(&late), run.summary()?.guest_bytes as f64);
        let percent = 100.0 * bytes / guest_bytes;
        let (chart, _) = Figure::Buddyinfo.draw(&[input], Tail::Linear)?;
        Ok(Self {
            percent,
            words: format!("{percent:.2}%, or {:.0} MiB", bytes / MIB as f64),
            figure: report::figure(&chart, title),
        })
    }
}

pub const SLABS: Finding = Finding {
    id: "slabs",
    title: "Section 8.2.1: memcached wastes memory unless its values suit its slabs",
    paper: "With some sizes of value, 4 TB of memcached holds only 2 to 3 TB. Tuning cures that.",
    rule: "the worst size fills at most 80% of the server's memory and the best at least 95%, provided that each server took 100 values",
    judge: Judge::Runs {
        runs: &[Slabs],
        control: &[],
        rule: |runs| {
            let mut fills: Vec<Held> = runs[0].summary()?.listed(Held::FACT);
            ensure!(!fills.is_empty(), "the run filled no server");
            fills.sort_by(|a, b| a.share().total_cmp(&b.share()));
            let (worst, best) = (fills[0], fills[fills.len() - 1]);
            let words =
                |it: Held| format!("{:.1}%, at {} bytes", 100.0 * it.share(), it.value_bytes);
            Ok(
                Judgement::new(worst.share() <= 0.8 && best.share() >= 0.95, [])
                    .merit(
                        "Memory that holds values, at worst",
                        "50% to 75%",
                        words(worst),
                    )
                    .merit("At best", "Acceptable", words(best))
                    .provided(
                        fills.iter().all(|it| it.items >= 100),
                        "a server was too small; raise --size",
                    ),
            )
        },
    },
};

pub const TABLE_3: Finding = Finding {
    id: "table3",
    title: "Table 3: direct reclaim is dearer per page",
    paper: "A page costs 7 µs in direct reclaim and 3.5 µs in idle reclaim. When direct reclaim takes four times as much, both cost about 4 µs, and it runs 36% less often.",
    rule: "a page costs at least 1.25 times as much in direct reclaim, and at 4x both that ratio and the count of direct reclaims are a tenth lower, provided that each kind freed 100,000 pages and that half of all were written to swap",
    judge: Judge::Runs {
        runs: &[Reclaim, Reclaim4x],
        control: &[],
        rule: |runs| {
            let totals =
                |run: &Run| reclaim::totals(&run.input("", "out"), &mut Remarks::default());
            let totals = [totals(runs[0])?, totals(runs[1])?];
            let per_page = |it: &reclaim::Cost| Time(it.seconds / it.reclaimed.max(1.0));
            let [cost, cost_4x] =
                (totals.each_ref()).map(|[idle, direct]| Against(per_page(direct), per_page(idle)));
            let facts = |name| [0, 1].map(|at| runs[at].fact(name).unwrap_or(0.0));
            let [count, count_4x] = facts("direct_reclaims");
            let passes = cost.ratio() >= 1.25
                && cost_4x.ratio() <= 0.9 * cost.ratio()
                && count_4x <= 0.9 * count;

            let reclaimed = totals.as_flattened().iter().map(|it| it.reclaimed);
            let (fewest, all) = (
                reclaimed.clone().fold(f64::INFINITY, f64::min),
                reclaimed.sum::<f64>(),
            );
            let written: f64 = facts("pages_swapped_out").iter().sum();
            Ok(Judgement::new(passes, [table(Tabulation::Table3, runs)?])
                .merit(
                    "A page, direct against idle",
                    "2.0x: 7 µs against 3.5 µs",
                    cost,
                )
                .merit("The same at 4x", "1.1x: 4.1 µs against 3.7 µs", cost_4x)
                .merit(
                    "Direct reclaims, at 4x against before",
                    "0.64x",
                    format_args!("{:.2}x: {count_4x} against {count}", count_4x / count),
                )
                .merit("Fewest pages that one kind freed", "706596", fewest)
                .provided(
                    fewest >= FEWEST_RECLAIMED,
                    "one kind of reclaim freed under 100,000 pages",
                )
                .provided(
                    2.0 * written >= all,
                    format_args!("only {written} of {all} pages were written to swap"),
                ))
        },
    },
};

pub const TABLE_4: Finding = Finding {
    id: "table4",
    title: "Table 4: initialising struct pages takes longer with memory, and less with threads",
    paper: "One thread takes 6.1 s for 1 TB and 29 s for 4 TB. Eight threads take 2.1 s for 1 TB.",
    rule: "four times the memory takes at least twice as long, and a thread on each core is at least 1.5 times as fast as one, provided that the cores' clocks were kept together, and not in an emulator's real time",
    judge: Judge::Runs {
        runs: &[BootQuarterSize, Boot, BootNoKtask, BootAllCores],
        control: &[],
        rule: |runs| {
            let boot = |run: &&Run| mem_init::boot(&run.input("", "out"), &mut Remarks::default());
            let boots = runs.iter().map(boot).collect::<Result<Vec<_>>>()?;
            let [quarter, whole, serial, parallel] = [0, 1, 2, 3].map(|at| Time(boots[at].seconds));
            let (growth, gain) = (Against(whole, quarter), Against(serial, parallel));
            Judgement::new(
                growth.ratio() >= 2.0 && gain.ratio() >= 1.5,
                [table(Tabulation::Table4, runs)?],
            )
            .merit(
                "All of memory against a quarter",
                "4.8x: 29 s against 6.1 s",
                growth,
            )
            .merit(
                format!("One thread against {}", boots[3].threads),
                "2.9x: 6.1 s against 2.1 s, with 8",
                gain,
            )
            .provided(
                runs[3].summary()?.fidelity.drift_limit_cycles > 0,
                "the cores' clocks ran freely, so their threads hardly contended",
            )
            .provided_quiet(runs[3])
        },
    },
};

pub const FIG_7: Finding = Finding {
    id: "fig7",
    title: "Figure 7: compaction wrecks memcached's tail",
    paper: "Continual compaction makes the median request 22 times slower, and the 99.999th percentile 10,000 times.",
    rule: "the median is at least 4 times slower and the 99.999th percentile 100 times, provided that a tenth of compaction's moves failed, and not in an emulator's real time. With under 100,000 requests, that percentile is the slowest one. The control's second thread only spins",
    judge: Judge::Runs {
        runs: &[Compaction, NoCompaction],
        control: &[Spinning, NoCompaction],
        rule: |runs| {
            let pair = Pair::new(
                runs,
                ["compaction", "normal"],
                CompactionLine::LATENCY_EXTENSION,
            );
            let times = pair.read(latencies)?;
            let [median, tail] = [0.5, 0.99999].map(|quantile| Against::at(quantile, &times));
            let [moved, undone] =
                ["pages_moved", "pages_undone"].map(|name| runs[0].fact(name).unwrap_or(0.0));
            let figure = pair.draw(Figure::CyclesCdf, Tail::CloseToOne)?;
            Judgement::new(median.ratio() >= 4.0 && tail.ratio() >= 100.0, [figure])
                .merit("Median request, against normal", "22x", median)
                .merit(format!("99.999th percentile of {}", times[0].count()), "10000x", tail)
                .merit("Moves that failed", "Forced", format_args!("{undone} of {}", moved + undone))
                .provided(
                    undone > 0.0 && 10.0 * undone >= moved + undone,
                    "compaction seldom failed, whereas the paper's kernel was made to fail and retry",
                )
                .provided_quiet(runs[0])
        },
    },
};
