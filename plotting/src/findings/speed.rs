//! Section 7 of the paper: how well guests compress, and how fast they run.

use anyhow::{Context, Result};

use super::PaperRun::*;
use super::{Against, Finding, Judge, Judgement, Time, labelled, table};
use crate::sweeps::overhead;
use crate::{Remarks, Run, Tabulation, report};

const TOO_SMALL: &str = "a workload filled under four times the host, so the guest's kernel counts for too much; raise --size";

pub const TABLE_2: Finding = Finding {
    id: "table2",
    title: "Table 2: data-oblivious workloads compress by hundreds",
    paper: "memcached compresses 215:1, redis 231:1 and Metis 327:1; NAS CG, with its own data, 16:1.",
    rule: "the first three each reach 100:1, provided that they fill four times the host's memory. In the control, memcached's memory is not compressed",
    judge: Judge::Runs {
        runs: &[Memcached, Redis, Matrix, Cg],
        control: &[Uncompressed, Redis, Matrix, Cg],
        rule: |runs| {
            let ratios = runs
                .iter()
                .map(|run| Ok(run.summary()?.compression_ratio.unwrap_or(1.0)));
            let ratios: Vec<f64> = ratios.collect::<Result<_>>()?;
            let passes = ratios[..3].iter().all(|&ratio| ratio >= 100.0);
            // The paper's guests are 6 to 26 times their hosts.
            let dwarfs_host = |run: &&Run| run.filled_over_host().is_some_and(|it| it >= 4.0);
            let ours = |at: usize| format!("{:.1}:1", ratios[at]);
            Ok(Judgement::new(passes, [table(Tabulation::Table2, runs)?])
                .merit("memcached", "215:1", ours(0))
                .merit("redis", "231:1", ours(1))
                .merit("Matrix multiplication", "327:1", ours(2))
                .merit("NAS CG", "16:1", ours(3))
                .provided(runs[..3].iter().all(dwarfs_host), TOO_SMALL))
        },
    },
};

pub const UNCOMPRESSED: Finding = Finding {
    id: "uncompressed",
    title: "Section 7: without compression, a simulation is far slower",
    paper: "With only swap, a terabyte of memcached takes 3 times as long to boot and 10 times as long to run.",
    rule: "the workload takes at least twice the wall time, provided that a quarter of its data went to swap",
    judge: Judge::Runs {
        runs: &[Uncompressed, Compressed],
        control: &[],
        rule: |runs| {
            let (without, with) = (runs[0].summary()?, runs[1].summary()?);
            let wall = Against(Time(without.wall_seconds), Time(with.wall_seconds));
            let guest = Against(Time(without.guest_seconds), Time(with.guest_seconds));
            let filled = runs[0]
                .fact("filled_bytes")
                .context("a run filled nothing")?;
            Ok(Judgement::new(wall.ratio() >= 2.0, [])
                .merit("Wall time, without against with", "10x", wall)
                .merit("Guest time", "Longer", guest)
                .provided(
                    4.0 * without.spilled_bytes_peak as f64 >= filled,
                    "little went to swap",
                ))
        },
    },
};

pub const FIG_5: Finding = Finding {
    id: "fig5",
    title: "Figure 5: the slowdown grows with the cores",
    paper: "memcached runs 12 to 16 times slower than its guest's clock on one core, and 25 to 48 times on six.",
    rule: "the slowdown with the most cores is at least 1.25 times that with one, provided that each vCPU had a processor of its own. The control leaves time visible",
    judge: Judge::Runs {
        runs: &[Memcached, MemcachedHalfTheCores, MemcachedAllCores],
        control: &[Unhidden(&Memcached), Unhidden(&MemcachedAllCores)],
        rule: |runs| {
            let slowdown = |run: &Run| run.summary()?.slowdown().context("a run has no guest time");
            let widest = runs[runs.len() - 1];
            let (one, most, machine) = (
                slowdown(runs[0])?,
                slowdown(widest)?,
                &widest.summary()?.machine,
            );
            let chart =
                overhead::draw(&labelled(runs, Some("memcached")), &mut Remarks::default())?;
            Ok(
                Judgement::new(most >= 1.25 * one, [report::figure(&chart, "")])
                    .merit("Slowdown on one core", "12 to 16", format_args!("{one:.2}"))
                    .merit(
                        format!("On {} cores", machine.cores),
                        "25 to 48, on 6",
                        format_args!("{most:.2}"),
                    )
                    .provided(
                        !machine.pinned_to.is_empty(),
                        "the vCPUs shared the host's processors; lower --cores",
                    ),
            )
        },
    },
};
