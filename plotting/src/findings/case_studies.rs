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

pub const FIG_6: Finding = Finding {
    id: "fig6",
    title: "Figure 6: a mix of workloads fragments memory, and redis alone does not",
    paper: "Under the mix almost 100 GB, a tenth of memory, is free but in blocks too small for a huge page. redis alone causes no such thing.",
    rule: "such blocks, at their median over a run's last quarter, come to 1% of the guest's memory under the mix and not under redis",
    paper_runs: &[FragmentedByRedis, FragmentedByMix],
    judge: Judge::Runs(|runs| {
        let (redis_percent, redis, redis_figure) = fragmentation(runs[0], "redis alone")?;
        let (mix_percent, mix, mix_figure) = fragmentation(runs[1], "The mix")?;
        let ours = format!(
            "Late in the mix, free memory in such blocks is {mix}. For redis alone it is {redis}."
        );
        let holds = mix_percent >= 1.0 && redis_percent < 1.0;
        Ok(Judgement::new(holds, ours, [mix_figure, redis_figure]))
    }),
};

/// The percentage of memory that is free but fragmented late in a run, in words too, and a figure.
fn fragmentation(run: &Run, title: &str) -> Result<(f64, String, Markup)> {
    let input = run.input(title, "out");
    let samples = buddyinfo::samples(&input.file, &mut Remarks::default())?;
    // The peak comes only as the workload is freed, which the paper does not show.
    let late = samples.last().map_or(0, |last| last.index / 4 * 3);
    let late = samples.iter().filter(|sample| sample.index >= late);
    let late: Vec<_> = late.map(Sample::fragmented_bytes).collect();
    ensure!(!late.is_empty(), "a run has no samples");
    let bytes = statistics::median(&late);
    let percent = 100.0 * bytes / run.summary()?.guest_bytes as f64;
    let [mib, after] = [bytes, late[late.len() - 1]].map(|bytes| bytes / MIB as f64);
    let words = format!("{mib:.0} MiB ({percent:.2}%), and {after:.0} MiB just after it ends");
    let (chart, _) = Figure::Buddyinfo.draw(&[input], Tail::Linear)?;
    Ok((percent, words, report::figure(&chart, title)))
}

pub const TABLE_3: Finding = Finding {
    id: "table3",
    title: "Table 3: direct reclaim is dearer per page",
    paper: "A page costs 7 µs in direct reclaim and 3.5 µs in idle reclaim. When direct reclaim takes four times as much, both cost about 4 µs.",
    rule: "at 1x a page costs at least 1.25 times as much in direct reclaim, with 1,000 pages or more of each kind",
    paper_runs: &[Reclaim, Reclaim4x],
    judge: Judge::Runs(|runs| {
        let costs = |run: &Run| {
            let totals = reclaim::totals(&run.input("", "out"), &mut Remarks::default())?;
            anyhow::Ok(totals.map(|it| (it.reclaimed >= 1000.0).then(|| it.seconds / it.reclaimed)))
        };
        let ([idle, direct], [idle_4x, direct_4x]) = (costs(runs[0])?, costs(runs[1])?);
        let holds = idle.zip(direct).map(|(idle, direct)| direct >= 1.25 * idle);
        let [idle, direct, idle_4x, direct_4x] = [idle, direct, idle_4x, direct_4x]
            .map(|cost| cost.map_or("too rare to say".into(), |cost| Time(cost).to_string()));
        let ours = format!(
            "For each page, direct reclaim is {direct} and idle reclaim {idle}. At 4x they are {direct_4x} and {idle_4x}."
        );
        let table = table(Tabulation::Table3, runs)?;
        Ok(Judgement::new(holds, ours, [table]))
    }),
};

pub const TABLE_4: Finding = Finding {
    id: "table4",
    title: "Table 4: initialising struct pages takes longer with memory, and less with threads",
    paper: "One thread takes 6.1 s for 1 TB and 29 s for 4 TB. Eight threads take 2.1 s for 1 TB.",
    rule: "four times the memory takes at least twice as long, and a thread on each core is at least 1.5 times as fast as one",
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
        Ok(Judgement::new(holds, ours, [table]))
    }),
};

pub const FIG_7: Finding = Finding {
    id: "fig7",
    title: "Figure 7: compaction wrecks memcached's tail",
    paper: "Continual compaction makes the median request 22 times slower, and the 99.999th percentile 10,000 times.",
    rule: "the 99.9th percentile is at least 10 times slower",
    paper_runs: &[NoCompaction, Compaction],
    judge: Judge::Runs(|runs| {
        let extension = CompactionLine::LATENCY_EXTENSION;
        let pair = Pair::new(runs, ["normal", "compaction"], extension);
        let times @ [_, [normal, compacted]] = pair.at(latencies, [0.5, 0.999])?;
        let [median, tail] =
            times.map(|[a, b]| format!("from {a} to {b} ({:.1} times)", b.0 / a.0));
        let [passes, moved, undone] = ["compaction_passes", "pages_moved", "pages_undone"]
            .map(|name| runs[1].fact(name).unwrap_or(0.0));
        let ours = format!(
            "The median goes {median}, and the 99.9th percentile {tail}. In {passes} passes, {moved} pages were moved and {undone} undone."
        );
        let figure = pair.draw(Figure::CyclesCdf, Tail::CloseToOne)?;
        let holds = compacted.0 / normal.0 >= 10.0;
        Ok(Judgement::new(holds, ours, [figure]))
    }),
};
