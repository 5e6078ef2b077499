//! Section 8 of the paper: what Linux does with a huge memory.

use anyhow::{Result, ensure};
use formats::lines::CompactionLine;
use formats::size::MIB;
use maud::Markup;

use super::PaperRun::*;
use super::{Finding, Judge, Judgement, Pair, Time, table};
use crate::figures::buddyinfo::{self, Sample};
use crate::figures::cycles::latencies;
use crate::report;
use crate::tables::{mem_init, reclaim};
use crate::{Figure, Remarks, Run, Tabulation, Tail, statistics};

/// About where the kernel starts to reclaim and compact.
const LOW_FREE_PERCENT: f64 = 2.0;
/// The paper's smallest count is seven times this.
const FEWEST_RECLAIMED: f64 = 100_000.0;

pub const FIG_6: Finding = Finding {
    id: "fig6",
    title: "Figure 6: a mix of workloads fragments memory, and redis alone does not",
    paper: "Under the mix almost 100 GB, a tenth of memory, is free but in blocks too small for a huge page. redis alone causes no such thing.",
    rule: "such blocks, at their median over a run's last quarter, come to 1% of the guest's memory under the mix and not under redis, provided that free memory fell to 2% in the mix",
    paper_runs: &[FragmentedByRedis, FragmentedByMix],
    judge: Judge::Runs(|runs| {
        let redis = Fragmentation::of(runs[0], "redis alone")?;
        let mix = Fragmentation::of(runs[1], "The mix")?;
        let ours = format!(
            "Late in the mix, free memory in such blocks is {}. For redis alone it is {}.",
            mix.words, redis.words
        );
        let holds = mix.percent >= 1.0 && redis.percent < 1.0;
        let least = mix.least_free_percent;
        Ok(
            Judgement::new(holds, ours, [mix.figure, redis.figure]).provided(
                least <= LOW_FREE_PERCENT,
                format_args!("the mix never left less than {least:.1}% of memory free"),
            ),
        )
    }),
};

struct Fragmentation {
    /// Of memory, that is free but fragmented late in the run.
    percent: f64,
    least_free_percent: f64,
    words: String,
    figure: Markup,
}

impl Fragmentation {
    fn of(run: &Run, title: &str) -> Result<Self> {
        let input = run.input(title, "out");
        let samples = buddyinfo::samples(&input.file, &mut Remarks::default())?;
        let least_free = (samples.iter().map(Sample::free_bytes)).fold(f64::INFINITY, f64::min);
        // The peak comes only as the workload is freed, which the paper does not show.
        let late = samples.last().map_or(0, |last| last.index / 4 * 3);
        let late = samples.iter().filter(|sample| sample.index >= late);
        let late: Vec<_> = late.map(Sample::fragmented_bytes).collect();
        ensure!(!late.is_empty(), "a run has no samples");
        let (bytes, guest_bytes) = (statistics::median(&late), run.summary()?.guest_bytes as f64);
        let percent = 100.0 * bytes / guest_bytes;
        let [mib, after] = [bytes, late[late.len() - 1]].map(|bytes| bytes / MIB as f64);
        let (chart, _) = Figure::Buddyinfo.draw(&[input], Tail::Linear)?;
        Ok(Self {
            percent,
            least_free_percent: 100.0 * least_free / guest_bytes,
            words: format!("{mib:.0} MiB ({percent:.2}%), and {after:.0} MiB just after it ends"),
            figure: report::figure(&chart, title),
        })
    }
}

pub const TABLE_3: Finding = Finding {
    id: "table3",
    title: "Table 3: direct reclaim is dearer per page",
    paper: "A page costs 7 µs in direct reclaim and 3.5 µs in idle reclaim. When direct reclaim takes four times as much, both cost about 4 µs, and it runs 36% less often.",
    rule: "a page costs at least 1.25 times as much in direct reclaim, and at 4x both that ratio and the count of direct reclaims are a tenth lower, provided that each kind freed 100,000 pages and that half of all were written to swap",
    paper_runs: &[Reclaim, Reclaim4x],
    judge: Judge::Runs(|runs| {
        let totals = |run: &Run| reclaim::totals(&run.input("", "out"), &mut Remarks::default());
        let totals = [totals(runs[0])?, totals(runs[1])?];
        let totals = totals.as_flattened();
        let [idle, direct, idle_4x, direct_4x] =
            [0, 1, 2, 3].map(|at| Time(totals[at].seconds / totals[at].reclaimed.max(1.0)));
        let facts = |name| [0, 1].map(|at| runs[at].fact(name).unwrap_or(0.0));
        let [count, count_4x] = facts("direct_reclaims");
        let ours = format!(
            "For each page, direct reclaim is {direct} and idle reclaim {idle}. At 4x they are {direct_4x} and {idle_4x}, and direct reclaim runs {count_4x} times in place of {count}."
        );
        let (ratio, ratio_4x) = (direct.0 / idle.0, direct_4x.0 / idle_4x.0);
        let holds = ratio >= 1.25 && ratio_4x <= 0.9 * ratio && count_4x <= 0.9 * count;

        let reclaimed = totals.iter().map(|it| it.reclaimed);
        let (fewest, all) = (
            reclaimed.clone().fold(f64::INFINITY, f64::min),
            reclaimed.sum::<f64>(),
        );
        let written: f64 = facts("pages_swapped_out").iter().sum();
        Ok(
            Judgement::new(holds, ours, [table(Tabulation::Table3, runs)?])
                .provided(
                    fewest >= FEWEST_RECLAIMED,
                    format_args!("one kind of reclaim freed only {fewest} pages"),
                )
                .provided(
                    2.0 * written >= all,
                    format_args!("only {written} of {all} pages were written to swap"),
                ),
        )
    }),
};

pub const TABLE_4: Finding = Finding {
    id: "table4",
    title: "Table 4: initialising struct pages takes longer with memory, and less with threads",
    paper: "One thread takes 6.1 s for 1 TB and 29 s for 4 TB. Eight threads take 2.1 s for 1 TB.",
    rule: "four times the memory takes at least twice as long, and a thread on each core is at least 1.5 times as fast as one, provided that the cores' clocks were kept together",
    paper_runs: &[BootQuarterSize, Boot, BootNoKtask, BootAllCores],
    judge: Judge::Runs(|runs| {
        let boot = |run: &&Run| mem_init::boot(&run.input("", "out"), &mut Remarks::default());
        let boots = runs.iter().map(boot).collect::<Result<Vec<_>>>()?;
        let [quarter, whole, serial, parallel] = [0, 1, 2, 3].map(|at| Time(boots[at].seconds));
        let holds = whole.0 >= 2.0 * quarter.0 && serial.0 >= 1.5 * parallel.0;
        let ours = format!(
            "One core takes {quarter} for a quarter of the memory and {whole} for all of it. With {} cores, one thread takes {serial} and a thread on each {parallel}.",
            boots[3].threads
        );
        let table = table(Tabulation::Table4, runs)?;
        let is_kept_together = runs[3].summary()?.fidelity.drift_limit_cycles > 0;
        Ok(Judgement::new(holds, ours, [table]).provided(
            is_kept_together,
            "the cores' clocks ran freely, so their threads hardly contended",
        ))
    }),
};

pub const FIG_7: Finding = Finding {
    id: "fig7",
    title: "Figure 7: compaction wrecks memcached's tail",
    paper: "Continual compaction makes the median request 22 times slower, and the 99.999th percentile 10,000 times.",
    rule: "the median is at least 4 times slower and the 99.999th percentile 100 times, provided that a tenth of compaction's moves failed",
    paper_runs: &[NoCompaction, Compaction],
    judge: Judge::Runs(|runs| {
        let extension = CompactionLine::LATENCY_EXTENSION;
        let pair = Pair::new(runs, ["normal", "compaction"], extension);
        let times = pair.at(latencies, [0.5, 0.99999])?;
        let [median, tail] =
            times.map(|[a, b]| format!("from {a} to {b} ({:.1} times)", b.0 / a.0));
        let [passes, moved, undone] = ["compaction_passes", "pages_moved", "pages_undone"]
            .map(|name| runs[1].fact(name).unwrap_or(0.0));
        let ours = format!(
            "The median goes {median}, and the 99.999th percentile {tail}. In {passes} passes, {moved} pages were moved and {undone} undone."
        );
        let figure = pair.draw(Figure::CyclesCdf, Tail::CloseToOne)?;
        // Sharing one core with the compactor alone would double the median.
        let [median, tail] = times.map(|[normal, compacted]| compacted.0 / normal.0);
        Ok(
            Judgement::new(median >= 4.0 && tail >= 100.0, ours, [figure]).provided(
                undone > 0.0 && 10.0 * undone >= moved + undone,
                "compaction seldom failed, whereas the paper's kernel was made to fail and retry",
            ),
        )
    }),
};
