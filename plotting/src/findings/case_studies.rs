//! Section 8 of the paper: what Linux does with a huge memory.

use anyhow::ensure;
use formats::lines::CompactionLine;
use formats::size::MIB;

use super::{Evidence, Finding, PaperRun, figure, time};
use crate::figures::buddyinfo::{self, Sample};
use crate::figures::cycles::latencies;
use crate::report::Attachment;
use crate::tables::{mem_init, reclaim};
use crate::{Figure, Remarks, Tabulation, Tail, statistics};

pub const FIG_6: Finding = Finding {
    id: "fig6",
    title: "Figure 6: a mix of workloads fragments memory, and redis alone does not",
    paper: "Under the mix almost 100 GB, a tenth of memory, is free but in blocks too small for a huge page. redis alone causes no such thing.",
    rule: "such blocks, at their median over a run's last quarter, come to 1% of the guest's memory under the mix and not under redis",
    paper_runs: &[PaperRun::FragmentedByRedis, PaperRun::FragmentedByMix],
    judge: |run_set| {
        let measure = |paper_run, title| {
            let (run, input) = (
                run_set.run(paper_run)?,
                run_set.input(paper_run, title, "out")?,
            );
            let samples = buddyinfo::samples(&input.file, &mut Remarks::default())?;
            // The peak comes only as the workload is freed, which the paper does not show.
            let late = samples.last().map_or(0, |last| last.index / 4 * 3);
            let late = samples.iter().filter(|sample| sample.index >= late);
            let late: Vec<_> = late.map(Sample::fragmented_bytes).collect();
            ensure!(!late.is_empty(), "a run has no samples");
            let bytes = statistics::median(&late);
            let after = samples.last().map_or(0.0, Sample::fragmented_bytes);
            let summary = run.summary()?;
            let percent = 100.0 * bytes / summary.guest_bytes as f64;
            let (chart, _) = Figure::Buddyinfo.draw(&[input], Tail::Linear)?;
            let words = format!(
                "{:.0} MiB ({percent:.2}%), and {:.0} MiB just after it ends",
                bytes / MIB as f64,
                after / MIB as f64
            );
            anyhow::Ok((percent, words, Attachment::chart(chart, title)?))
        };
        let redis = measure(PaperRun::FragmentedByRedis, "redis alone")?;
        let mix = measure(PaperRun::FragmentedByMix, "The mix")?;
        Ok(Evidence {
            holds: Some(mix.0 >= 1.0 && redis.0 < 1.0),
            ours: format!(
                "Late in the mix, free memory in such blocks is {}. For redis alone it is {}.",
                mix.1, redis.1
            ),
            attachments: vec![mix.2, redis.2],
        })
    },
};

pub const TABLE_3: Finding = Finding {
    id: "table3",
    title: "Table 3: direct reclaim is dearer per page",
    paper: "A page costs 7 µs in direct reclaim and 3.5 µs in idle reclaim. When direct reclaim takes four times as much, both cost about 4 µs.",
    rule: "at 1x a page costs at least 1.25 times as much in direct reclaim, with 1,000 pages or more of each kind",
    paper_runs: &[PaperRun::Reclaim, PaperRun::Reclaim4x],
    judge: |run_set| {
        let costs = |paper_run| {
            let totals = reclaim::totals(
                &run_set.input(paper_run, "", "out")?,
                &mut Remarks::default(),
            )?;
            anyhow::Ok(
                totals.map(|cost| (cost.reclaimed >= 1000.0).then(|| cost.micros_per_page())),
            )
        };
        let ([idle, direct], [idle_4x, direct_4x]) =
            (costs(PaperRun::Reclaim)?, costs(PaperRun::Reclaim4x)?);
        let words =
            |cost: Option<f64>| cost.map_or("too rare to say".into(), |micros| time(micros / 1e6));
        Ok(Evidence {
            holds: idle.zip(direct).map(|(idle, direct)| direct >= 1.25 * idle),
            ours: format!(
                "For each page, direct reclaim is {} and idle reclaim {}. At 4x they are {} and {}.",
                words(direct),
                words(idle),
                words(direct_4x),
                words(idle_4x)
            ),
            attachments: vec![run_set.table(Tabulation::Table3, TABLE_3.paper_runs)?],
        })
    },
};

pub const TABLE_4: Finding = Finding {
    id: "table4",
    title: "Table 4: initialising struct pages takes longer with memory, and less with threads",
    paper: "One thread takes 6.1 s for 1 TB and 29 s for 4 TB. Eight threads take 2.1 s for 1 TB.",
    rule: "four times the memory takes at least twice as long, and a thread on each core is at least 1.5 times as fast as one",
    paper_runs: &[
        PaperRun::BootQuarterSize,
        PaperRun::Boot,
        PaperRun::BootNoKtask,
        PaperRun::BootAllCores,
    ],
    judge: |run_set| {
        let boot = |paper_run| {
            mem_init::boot(
                &run_set.input(paper_run, "", "out")?,
                &mut Remarks::default(),
            )
        };
        let (quarter, whole) = (
            boot(PaperRun::BootQuarterSize)?.seconds,
            boot(PaperRun::Boot)?.seconds,
        );
        let (serial, parallel) = (
            boot(PaperRun::BootNoKtask)?.seconds,
            boot(PaperRun::BootAllCores)?,
        );
        Ok(Evidence {
            holds: Some(whole >= 2.0 * quarter && serial >= 1.5 * parallel.seconds),
            ours: format!(
                "One core takes {} for a quarter of the memory and {} for all of it. With {} cores, one thread takes {} and a thread on each {}.",
                time(quarter),
                time(whole),
                parallel.threads,
                time(serial),
                time(parallel.seconds)
            ),
            attachments: vec![run_set.table(Tabulation::Table4, TABLE_4.paper_runs)?],
        })
    },
};

pub const FIG_7: Finding = Finding {
    id: "fig7",
    title: "Figure 7: compaction wrecks memcached's tail",
    paper: "Continual compaction makes the median request 22 times slower, and the 99.999th percentile 10,000 times.",
    rule: "the 99.9th percentile is at least 10 times slower",
    paper_runs: &[PaperRun::NoCompaction, PaperRun::Compaction],
    judge: |run_set| {
        let inputs = [
            run_set.input(
                PaperRun::NoCompaction,
                "normal",
                CompactionLine::LATENCY_EXTENSION,
            )?,
            run_set.input(
                PaperRun::Compaction,
                "compaction",
                CompactionLine::LATENCY_EXTENSION,
            )?,
        ];
        let normal = latencies(&inputs[0], &mut Remarks::default())?;
        let compacted = latencies(&inputs[1], &mut Remarks::default())?;
        let change = |quantile| {
            let (before, after) = (normal.seconds_at(quantile), compacted.seconds_at(quantile));
            (
                after / before,
                format!(
                    "from {} to {} ({:.1} times)",
                    time(before),
                    time(after),
                    after / before
                ),
            )
        };
        let count = |name| {
            run_set
                .run(PaperRun::Compaction)
                .map(|run| run.fact(name).unwrap_or(0.0))
        };
        Ok(Evidence {
            holds: Some(change(0.999).0 >= 10.0),
            ours: format!(
                "The median goes {}, and the 99.9th percentile {}. In {} passes, {} pages were moved and {} undone.",
                change(0.5).1,
                change(0.999).1,
                count("compaction_passes")?,
                count("pages_moved")?,
                count("pages_undone")?
            ),
            attachments: vec![figure(Figure::CyclesCdf, &inputs, Tail::CloseToOne)?],
        })
    },
};
