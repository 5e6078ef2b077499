//! What CBMM's paper found (Mansi, Tabatabai and Swift, USENIX ATC 2022).

use anyhow::{Context, Result, ensure};
use formats::policy::RUNTIME;
use formats::summary::Clock;
use itertools::{Itertools, iproduct};
use maud::Markup;

use super::{Finding, Judge, Judgement, Time};
use crate::cbmm::figures::{Measurement, efficiencies, fault_tails, label, runtimes};
use crate::cbmm::latency::{Latencies, Spacing};
use crate::cbmm::pftrace::{Grouping, Trace};
use crate::cbmm::smaps;
use crate::report;
use crate::statistics::mean;
use crate::{Chart, Run, Table, caveat, text};

pub const FINDINGS: [&Finding; 3] = [&TAILS, &RUNTIMES, &EFFICIENCY];
pub const WORKLOADS: [&str; 6] = [
    "thp-ubmk",
    "xz",
    "canneal",
    "memcached",
    "mongodb",
    "dc-mix",
];
/// The paper's, in cycles.
pub const TRACE_THRESHOLD: u64 = 10_000;
const TAIL: Spacing = Spacing::Tail(5.0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_new::new)]
pub struct Trial {
    pub workload: &'static str,
    pub policy: Policy,
    pub is_fragmented: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
pub enum Policy {
    Linux,
    HawkEye,
    #[strum(to_string = "CBMM")]
    Cbmm,
}

/// A row for each trial of [`Trial::all`], with a column for each of [`PUBLISHED_WORKLOADS`].
type Published = [[f64; 6]; 6];

const PUBLISHED_WORKLOADS: [&str; 6] = ["mcf", "xz", "canneal", "memcached", "mongodb", "dc-mix"];
const NOT_RUN: f64 = f64::NAN;
const PUBLISHED_RUNTIMES: Published = [
    [1.0; 6],
    [1.122, 1.131, NOT_RUN, 1.560, 0.932, 0.938],
    [1.011, 1.018, 1.153, 1.060, 0.864, 1.063],
    [1.033, 1.006, 2.178, 5.215, 0.971, 1.570],
    [1.159, 1.135, 1.604, 1.581, 0.950, 1.000],
    [1.408, 1.041, 1.442, 1.029, 0.884, 1.038],
];
const PUBLISHED_SHARES: Published = [
    [1.0, 1.0, 1.0, 1.0, 0.065, 0.994],
    [0.999, 0.529, NOT_RUN, 0.598, 0.002, 0.512],
    [0.985, 0.163, 0.279, 0.610, 0.447, 0.818],
    [1.0, 0.791, 0.933, 0.941, 0.041, 0.956],
    [0.098, 0.004, 0.002, 0.0, 0.002, 0.017],
    [0.030, 0.001, 0.0, 0.0, 0.014, 0.009],
];

impl Trial {
    pub fn all(workload: &'static str) -> impl Iterator<Item = Self> {
        iproduct!(
            [false, true],
            [Policy::Linux, Policy::HawkEye, Policy::Cbmm]
        )
        .map(move |(is_fragmented, policy)| Self::new(workload, policy, is_fragmented))
    }

    fn with(self, value: f64) -> Measurement {
        Measurement {
            workload: self.workload.into(),
            kernel: <&str>::from(self.policy).into(),
            is_fragmented: self.is_fragmented,
            value,
        }
    }
}

const TAILS: Finding = Finding {
    id: "tails",
    title: "CBMM cuts the tail of page faults' latency",
    paper: "On most workloads the worst soft faults are 100 to 1,000 times cheaper than under Linux.",
    rule: "with memory fragmented, the 99.99th percentile of anonymous faults is at least 100 times lower than Linux's on most workloads, provided that one filled half of its guest and that the clock was not an emulator's real time",
    paper_runs: &[],
    judge: Judge::Trials(|trials| {
        let (mut figures, mut words, mut gains) = (Vec::new(), Vec::new(), 0);
        for trials in trials.chunk_by(|a, b| a.0.workload == b.0.workload) {
            let (workload, khz) = (trials[0].0.workload, trials[0].1.summary()?.tsc_khz as f64);
            let faults = measure(trials, soft_faults)?;
            let curves = faults.iter().map(|(trial, latencies)| {
                let label = label((trial.policy.into(), trial.is_fragmented)) + " ";
                latencies.percentiles(&label, TAIL)
            });
            let mut chart = fault_tails(&curves.collect_vec(), TAIL, Some(khz / 1e3), None)?;
            chart.caveat = caveat(trials.iter().map(|it| it.1));
            figures.push(report::figure(&chart, workload));

            for pair in pairs(&faults, true).unwrap_or_default() {
                let [linux, cbmm] = pair.map(|faults| Time(faults.at(99.99) as f64 / (khz * 1e3)));
                words.push(format!("{cbmm} against {linux} for {workload}"));
                gains += usize::from(linux.0 >= 100.0 * cbmm.0);
            }
        }
        ensure!(!words.is_empty(), "no workload has both fragmented runs");
        let (holds, words) = (2 * gains > words.len(), words.join("; "));
        let ours = format!("Fragmented, CBMM's 99.99th percentile against Linux's is {words}.");
        let share = |run: &Run| {
            Ok(peak_usage(run)?.anonymous_kb as f64 * 1024.0 / run.summary()?.guest_bytes as f64)
        };
        let fullest = measure(trials, share)?
            .iter()
            .map(|it| it.1)
            .fold(0.0, f64::max);
        Ok(Judgement::new(holds, ours, figures)
            .provided(
                fullest >= 0.5,
                format_args!(
                    "no workload filled over {:.0}% of its guest",
                    100.0 * fullest
                ),
            )
            .provided(
                trials[0].1.summary()?.clock != Clock::Emulated,
                "an emulator's noise swamps a tail; use a lab with --clock counted",
            ))
    }),
};

const RUNTIMES: Finding = Finding {
    id: "fig5",
    title: "Figure 5: with memory fragmented, CBMM is faster than Linux",
    paper: "Its runtime is 31% below Linux's by the geometric mean, and 2% above when memory is not fragmented.",
    rule: "that mean is below Linux's, on a host that is not emulated",
    paper_runs: &[],
    judge: Judge::Trials(|trials| {
        let seconds = measure(trials, |run| run.fact(RUNTIME).context("it has no runtime"))?;
        let ratio = |is_fragmented| {
            let pairs = pairs(&seconds, is_fragmented)?.into_iter();
            anyhow::Ok(mean(pairs.map(|[linux, cbmm]| (cbmm / linux).ln())).exp())
        };
        let (whole, fragmented) = (ratio(false)?, ratio(true)?);
        let ours = format!(
            "CBMM takes {fragmented:.2} times as long as Linux when fragmented, and {whole:.2} times when not."
        );
        let shown = side_by_side(runtimes, &PUBLISHED_RUNTIMES, &seconds, trials)?;
        Ok(Judgement::new(fragmented < 1.0, ours, shown).provided(
            !trials[0].1.summary()?.clock.is_emulated(),
            "an emulator has no TLB, and shows what huge pages cost but not what they gain",
        ))
    }),
};

const EFFICIENCY: Finding = Finding {
    id: "fig6",
    title: "Figure 6: CBMM uses fewer huge pages",
    paper: "On average 55% of anonymous memory is in huge pages, against Linux's 84%. Fragmented, it is 1% against 79%.",
    rule: "CBMM's average share is below Linux's, fragmented and not, provided that its profiles asked for some huge pages",
    paper_runs: &[],
    judge: Judge::Trials(|trials| {
        let shares = measure(trials, |run| peak_usage(run)?.efficiency())?;
        let percent = |is_fragmented| {
            let pairs = pairs(&shares, is_fragmented)?;
            anyhow::Ok([0, 1].map(|at| 100.0 * mean(pairs.iter().map(|pair| pair[at]))))
        };
        let ([linux, cbmm], [linux_fragmented, cbmm_fragmented]) =
            (percent(false)?, percent(true)?);
        let ours = format!(
            "It is {cbmm:.0}% against {linux:.0}%. Fragmented, it is {cbmm_fragmented:.0}% against {linux_fragmented:.0}%."
        );
        let holds = cbmm < linux && cbmm_fragmented < linux_fragmented;
        let shown = side_by_side(efficiencies, &PUBLISHED_SHARES, &shares, trials)?;
        Ok(Judgement::new(holds, ours, shown)
            .provided(cbmm > 0.0, "CBMM's profiles gave it no huge page at all"))
    }),
};

fn measure<T>(trials: &[(Trial, &Run)], of: fn(&Run) -> Result<T>) -> Result<Vec<(Trial, T)>> {
    let measure = |&(trial, run): &(_, &Run)| Ok((trial, of(run).with_context(|| run.stem())?));
    trials.iter().map(measure).collect()
}

fn peak_usage(run: &Run) -> Result<smaps::Usage> {
    text::stream(&run.file("smaps"), smaps::peak_usage)
}

fn soft_faults(run: &Run) -> Result<Latencies> {
    let rejected = (run.file("rejected"), TRACE_THRESHOLD);
    let trace = Trace::load(&run.file("pftrace"), Some(rejected))?;
    let grouping = Grouping {
        exclude: vec!["NOT_ANON".into(), "SWAP".into()],
        combined: true,
        other_category: None,
    };
    Ok(trace.categories(&grouping)?.swap_remove(0).1)
}

/// Linux's value and CBMM's, for each workload that has both. There is at least one.
fn pairs<T>(values: &[(Trial, T)], is_fragmented: bool) -> Result<Vec<[&T; 2]>> {
    let of = |workload, policy| {
        let wanted = Trial::new(workload, policy, is_fragmented);
        Some(&values.iter().find(|(trial, _)| *trial == wanted)?.1)
    };
    let pair = |workload| Some([of(workload, Policy::Linux)?, of(workload, Policy::Cbmm)?]);
    let pairs: Vec<_> = WORKLOADS.into_iter().filter_map(pair).collect();
    ensure!(
        !pairs.is_empty(),
        "no workload has runs of both Linux and CBMM"
    );
    Ok(pairs)
}

fn side_by_side(
    draw: fn(&[Measurement]) -> Result<(Chart, Table)>,
    published: &Published,
    ours: &[(Trial, f64)],
    trials: &[(Trial, &Run)],
) -> Result<[Markup; 4]> {
    let theirs = (PUBLISHED_WORKLOADS.into_iter().enumerate()).flat_map(|(column, workload)| {
        (Trial::all(workload).zip(published)).map(move |(trial, row)| trial.with(row[column]))
    });
    let theirs = draw(&theirs.filter(|it| !it.value.is_nan()).collect_vec())?;
    let ours = ours.iter().map(|&(trial, value)| trial.with(value));
    let (mut chart, mut table) = draw(&ours.collect_vec())?;
    chart.caveat = caveat(trials.iter().map(|it| it.1));
    table.caveat.clone_from(&chart.caveat);
    Ok([
        report::figure(&theirs.0, "Published"),
        report::figure(&chart, "These runs, with our rendering of HawkEye"),
        report::table(&theirs.1),
        report::table(&table),
    ])
}
