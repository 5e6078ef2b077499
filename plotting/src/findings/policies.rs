//! What CBMM's paper found (Mansi, Tabatabai and Swift, USENIX ATC 2022).

use std::fs::File;
use std::io::BufReader;

use crate::cbmm::latency::{Latencies, Spacing};
use crate::cbmm::pftrace::{Grouping, Trace};
use crate::cbmm::smaps;
use anyhow::{Context, Result, ensure};
use formats::policy::RUNTIME;

use super::{Evidence, Finding, RunSet, time};
use crate::cbmm::figures::{Measurement, efficiencies, fault_tails, runtimes};
use crate::report::Attachment;
use crate::{Chart, Run, Table, caveat, statistics};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trial {
    pub workload: &'static str,
    pub policy: Policy,
    pub is_fragmented: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Policy {
    Linux,
    HawkEye,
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
        [false, true].into_iter().flat_map(move |is_fragmented| {
            [Policy::Linux, Policy::HawkEye, Policy::Cbmm].map(|policy| Self {
                workload,
                policy,
                is_fragmented,
            })
        })
    }

    fn with(self, value: f64) -> Measurement {
        Measurement {
            workload: self.workload.into(),
            kernel: self.policy.name().into(),
            is_fragmented: self.is_fragmented,
            value,
        }
    }
}

impl Policy {
    fn name(self) -> &'static str {
        match self {
            Self::Linux => "Linux",
            Self::HawkEye => "HawkEye",
            Self::Cbmm => "CBMM",
        }
    }
}

const TAILS: Finding = Finding {
    id: "tails",
    title: "CBMM cuts the tail of page faults' latency",
    paper: "On most workloads the worst soft faults are 100 to 1,000 times cheaper than under Linux.",
    rule: "with memory fragmented, the 99.99th percentile of anonymous faults is at least 100 times lower than Linux's on most workloads",
    paper_runs: &[],
    judge: |run_set| {
        let faults = measure(run_set, |run| {
            Ok((soft_faults(run)?, run.summary()?.tsc_khz as f64))
        })?;
        let (mut attachments, mut words, mut gains) = (Vec::new(), Vec::new(), Vec::new());
        for trials in faults.chunk_by(|a, b| a.0.workload == b.0.workload) {
            let (Trial { workload, .. }, (_, khz)) = trials[0];
            let curves = trials.iter().map(|(trial, (latencies, _))| {
                let state = if trial.is_fragmented {
                    ", fragmented "
                } else {
                    " "
                };
                latencies.percentiles(&format!("{}{state}", trial.policy.name()), TAIL)
            });
            let mut chart = fault_tails(&curves.collect::<Vec<_>>(), TAIL, Some(khz / 1e3), None)?;
            let runs = run_set
                .trials()
                .filter(|(trial, _)| trial.workload == workload);
            chart.caveat = caveat(runs.map(|(_, run)| run));
            attachments.push(Attachment::chart(chart, workload)?);

            let tail = |policy| {
                let mut fragmented = trials.iter().filter(|(trial, _)| trial.is_fragmented);
                let (_, (latencies, _)) = fragmented.find(|(trial, _)| trial.policy == policy)?;
                Some(latencies.at(99.99) as f64 / (khz * 1e3))
            };
            if let Some((linux, cbmm)) = tail(Policy::Linux).zip(tail(Policy::Cbmm)) {
                words.push(format!(
                    "{} against {} for {workload}",
                    time(cbmm),
                    time(linux)
                ));
                gains.push(linux >= 100.0 * cbmm);
            }
        }
        ensure!(!gains.is_empty(), "no workload has both fragmented runs");
        Ok(Evidence {
            holds: Some(2 * gains.iter().filter(|&&gains| gains).count() > gains.len()),
            ours: format!(
                "Fragmented, CBMM's 99.99th percentile against Linux's is {}.",
                words.join("; ")
            ),
            attachments,
        })
    },
};

const RUNTIMES: Finding = Finding {
    id: "fig5",
    title: "Figure 5: with memory fragmented, CBMM is faster than Linux",
    paper: "Its runtime is 31% below Linux's by the geometric mean, and 2% above when memory is not fragmented.",
    rule: "that mean is below Linux's, on a host that is not emulated",
    paper_runs: &[],
    judge: |run_set| {
        let seconds = measure(run_set, |run| {
            run.fact(RUNTIME).context("a run has no runtime")
        })?;
        let ratio = |is_fragmented| {
            let logs = pairs(&seconds, is_fragmented).map(|(linux, cbmm)| (cbmm / linux).ln());
            mean(logs).map(f64::exp)
        };
        let (whole, fragmented) = (ratio(false)?, ratio(true)?);
        let is_real = measure(run_set, |run| Ok(!run.summary()?.clock.is_emulated()))?[0].1;
        let limit = if is_real {
            ""
        } else {
            " An emulator has no TLB, so this shows what huge pages cost and not what they gain."
        };
        Ok(Evidence {
            holds: is_real.then_some(fragmented < 1.0),
            ours: format!(
                "CBMM takes {fragmented:.2} times as long as Linux when fragmented, and {whole:.2} times when not.{limit}"
            ),
            attachments: side_by_side(runtimes, &PUBLISHED_RUNTIMES, &seconds, run_set)?,
        })
    },
};

const EFFICIENCY: Finding = Finding {
    id: "fig6",
    title: "Figure 6: CBMM uses fewer huge pages",
    paper: "On average 55% of anonymous memory is in huge pages, against Linux's 84%. Fragmented, it is 1% against 79%.",
    rule: "CBMM's average share is below Linux's, fragmented and not",
    paper_runs: &[],
    judge: |run_set| {
        let shares = measure(run_set, |run| {
            smaps::peak_usage(BufReader::new(File::open(run.file("smaps"))?))?.efficiency()
        })?;
        let percent = |is_fragmented| {
            let (linux, cbmm): (Vec<_>, Vec<_>) = pairs(&shares, is_fragmented).unzip();
            anyhow::Ok((100.0 * mean(cbmm)?, 100.0 * mean(linux)?))
        };
        let (whole, fragmented) = (percent(false)?, percent(true)?);
        Ok(Evidence {
            holds: Some(whole.0 < whole.1 && fragmented.0 < fragmented.1),
            ours: format!(
                "It is {:.0}% against {:.0}%. Fragmented, it is {:.0}% against {:.0}%.",
                whole.0, whole.1, fragmented.0, fragmented.1
            ),
            attachments: side_by_side(efficiencies, &PUBLISHED_SHARES, &shares, run_set)?,
        })
    },
};

/// Measures each trial that completed, in order, and fails if none did.
fn measure<T>(run_set: &RunSet, of: impl Fn(&Run) -> Result<T>) -> Result<Vec<(Trial, T)>> {
    let values = run_set
        .trials()
        .map(|(trial, run)| Ok((trial, of(run).with_context(|| run.stem())?)));
    let values = values.collect::<Result<Vec<_>>>()?;
    ensure!(!values.is_empty(), "no run completed");
    Ok(values)
}

fn soft_faults(run: &Run) -> Result<Latencies> {
    let trace = Trace::load(
        &run.file("pftrace"),
        Some((run.file("rejected"), TRACE_THRESHOLD)),
    )?;
    let grouping = Grouping {
        exclude: vec!["NOT_ANON".into(), "SWAP".into()],
        combined: true,
        other_category: None,
    };
    Ok(trace.categories(&grouping)?.swap_remove(0).1)
}

/// Linux's value and CBMM's, for each workload that has both.
fn pairs(values: &[(Trial, f64)], is_fragmented: bool) -> impl Iterator<Item = (f64, f64)> {
    WORKLOADS.into_iter().filter_map(move |workload| {
        let of = |policy| {
            let wanted = Trial {
                workload,
                policy,
                is_fragmented,
            };
            Some(values.iter().find(|(trial, _)| *trial == wanted)?.1)
        };
        of(Policy::Linux).zip(of(Policy::Cbmm))
    })
}

fn mean(values: impl IntoIterator<Item = f64>) -> Result<f64> {
    let values = Vec::from_iter(values);
    ensure!(
        !values.is_empty(),
        "no workload has runs of both Linux and CBMM"
    );
    Ok(statistics::mean(&values))
}

fn side_by_side(
    draw: fn(&[Measurement]) -> Result<(Chart, Table)>,
    published: &Published,
    ours: &[(Trial, f64)],
    run_set: &RunSet,
) -> Result<Vec<Attachment>> {
    let theirs = (PUBLISHED_WORKLOADS.into_iter().enumerate()).flat_map(|(column, workload)| {
        (Trial::all(workload).zip(published)).map(move |(trial, row)| trial.with(row[column]))
    });
    let theirs = draw(
        &theirs
            .filter(|measured| !measured.value.is_nan())
            .collect::<Vec<_>>(),
    )?;
    let mut ours = draw(
        &ours
            .iter()
            .map(|(trial, value)| trial.with(*value))
            .collect::<Vec<_>>(),
    )?;
    ours.0.caveat = caveat(run_set.trials().map(|(_, run)| run));
    ours.1.caveat.clone_from(&ours.0.caveat);
    Ok(vec![
        Attachment::chart(theirs.0, "Published")?,
        Attachment::chart(ours.0, "These runs, with our rendering of HawkEye")?,
        Attachment::Table(theirs.1),
        Attachment::Table(ours.1),
    ])
}
