//! What CBMM's paper found (Mansi, Tabatabai and Swift, USENIX ATC 2022).

use anyhow::{Context, Result, ensure};
use formats::policy::{RUNTIME, SHUFFLED};
use itertools::{Itertools, iproduct};
use maud::Markup;

use super::{Against, Finding, Judge, Judgement, Time};
use crate::cbmm::figures::{Measurement, efficiencies, fault_tails, label, runtimes};
use crate::cbmm::latency::{Latencies, Spacing};
use crate::cbmm::pftrace::{Grouping, Trace};
use crate::cbmm::smaps;
use crate::statistics::mean;
use crate::{Chart, Run, Table, caveat, report, text};
use Policy::*;

pub const FINDINGS: [&Finding; 7] = [
    &TAILS,
    &RUNTIMES,
    &EFFICIENCY,
    &GENERAL,
    &PER_APP,
    &TUNED,
    &OTHER_INPUT,
];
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
const TAIL: Spacing = Spacing::Tail(10.0);
/// The paper's largest workloads fill 150 GB of 192.
const FULL_SHARE: f64 = 0.7;
/// The trials of Figures 5 and 6.
pub const USUAL: [(Policy, bool); 6] = [
    (Linux, false),
    (HawkEye, false),
    (Cbmm, false),
    (Linux, true),
    (HawkEye, true),
    (Cbmm, true),
];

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
    /// With the profile that was measured for the workload.
    #[strum(to_string = "CBMM")]
    Cbmm,
    /// With one published benefit for all memory of all workloads.
    #[strum(to_string = "CBMM-general")]
    General,
    /// With the workload's mean benefit for all of its memory.
    #[strum(to_string = "CBMM-perapp")]
    PerApp,
    /// With the measured ranges, each worth almost as much as compaction costs.
    #[strum(to_string = "CBMM-tuned")]
    Tuned,
    /// With a profile that was measured on half as much data.
    #[strum(to_string = "CBMM-other-input")]
    OtherInput,
}

/// A row for each of [`USUAL`], with a column for each of [`PUBLISHED_WORKLOADS`].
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
    pub fn each(
        workloads: &[&'static str],
        kinds: &[(Policy, bool)],
    ) -> impl Iterator<Item = Self> {
        iproduct!(workloads, kinds)
            .map(|(workload, &(policy, is_fragmented))| Self::new(workload, policy, is_fragmented))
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
    title: "Figure 4: CBMM cuts the tail of page faults' latency",
    paper: "On most workloads the worst soft faults are 100 to 1,000 times cheaper than under Linux.",
    rule: "with memory fragmented and the general profile, the worst anonymous fault is at least 100 times cheaper than Linux's on most workloads. Only the paper's count, and only if they filled 70% of the guest and got huge pages from Linux for half of that, from shuffled free lists, and not in an emulator's real time",
    judge: Judge::Trials {
        kinds: &[(Linux, true), (General, true)],
        rule: tails,
    },
};

fn tails(trials: &[(Trial, &Run)]) -> Result<Judgement> {
    let (mut figures, mut merits, mut gains) = (Vec::new(), Vec::new(), Vec::new());
    for trials in trials.chunk_by(|a, b| a.0.workload == b.0.workload) {
        let (workload, summary) = (trials[0].0.workload, trials[0].1.summary()?);
        let (khz, faults) = (summary.tsc_khz as f64, measure(trials, soft_faults)?);
        let Ok(pairs) = pairs(&faults, [Linux, General], true) else {
            continue;
        };
        let [linux, cbmm] = pairs[0];
        let curves = faults.iter().map(|(trial, faults)| {
            let label = label((trial.policy.into(), trial.is_fragmented)) + " ";
            faults.latencies.percentiles(&label, TAIL)
        });
        let rates = faults
            .iter()
            .map(|(_, it)| it.latencies.count() as f64 / (it.seconds * 1e3));
        let mut chart = fault_tails(
            &curves.collect_vec(),
            TAIL,
            Some(khz / 1e3),
            Some(&rates.collect_vec()),
        )?;
        chart.caveat = caveat(trials.iter().map(|it| it.1));
        figures.push(report::figure(&chart, workload));

        let against = |cycles: &dyn Fn(&Faults) -> u64| {
            let time = |faults| Time(cycles(faults) as f64 / (khz * 1e3));
            Against(time(linux), time(cbmm))
        };
        let worst = against(&|it| it.latencies.at(100.0));
        let usage = peak_usage(trials[0].1)?;
        let (huge, share) = (
            usage.efficiency()?,
            usage.anonymous_kb as f64 * 1024.0 / summary.guest_bytes as f64,
        );
        merits.extend([
            (
                format!("{workload}: worst fault, Linux against CBMM"),
                "100x to 1000x",
                worst.to_string(),
            ),
            (
                format!("{workload}: a fault as slow as comes each 100 ms"),
                "",
                against(&|it| it.slowest_in(0.1)).to_string(),
            ),
            (
                format!("{workload}: share of the guest filled"),
                "Up to 78%",
                format!("{:.0}%", 100.0 * share),
            ),
            (
                format!("{workload}: in huge pages under Linux"),
                "Up to 100%",
                format!("{:.0}%", 100.0 * huge),
            ),
        ]);
        if share >= FULL_SHARE && huge >= 0.5 && PUBLISHED_WORKLOADS.contains(&workload) {
            gains.push(worst.ratio() >= 100.0);
        }
    }
    ensure!(
        !merits.is_empty(),
        "no workload has runs of both Linux and CBMM"
    );
    let is_shuffled = |run: &Run| {
        run.summary()
            .is_ok_and(|it| it.workload.get(SHUFFLED) == Some(&true.into()))
    };
    let judgement = Judgement::new(
        2 * gains.iter().filter(|&&it| it).count() > gains.len(),
        figures,
    );
    (merits.into_iter())
        .fold(judgement, |judgement, (name, paper, ours)| {
            judgement.merit(name, paper, ours)
        })
        .provided(
            !gains.is_empty(),
            "none of the paper's workloads filled 70% of its guest, with half in huge pages under Linux",
        )
        .provided(
            trials.iter().all(|it| !it.0.is_fragmented || is_shuffled(it.1)),
            "the free lists were not shuffled",
        )
        .provided_quiet(trials[0].1)
}

const RUNTIMES: Finding = Finding {
    id: "fig5",
    title: "Figure 5: with memory fragmented, CBMM is faster than Linux",
    paper: "Its runtime is 31% below Linux's by the geometric mean, and 2% above when memory is not fragmented.",
    rule: "that mean is below Linux's, provided that the host is not emulated",
    judge: Judge::Trials {
        kinds: &USUAL,
        rule: |trials| {
            let seconds = measure(trials, runtime)?;
            let [whole, fragmented] =
                [false, true].map(|it| mean_ratio(&seconds, [Cbmm, Linux], it));
            let (whole, fragmented) = (whole?, fragmented?);
            let shown = side_by_side(runtimes, &PUBLISHED_RUNTIMES, &seconds, trials)?;
            let judgement = Judgement::new(fragmented < 1.0, shown)
                .merit(
                    "Runtime against Linux's, fragmented",
                    "0.69x",
                    format_args!("{fragmented:.2}x"),
                )
                .merit("Not fragmented", "1.02x", format_args!("{whole:.2}x"));
            on_hardware(judgement, trials[0].1)
        },
    },
};

const EFFICIENCY: Finding = Finding {
    id: "fig6",
    title: "Figure 6: CBMM uses fewer huge pages",
    paper: "On average 55% of anonymous memory is in huge pages, against Linux's 84%. Fragmented, it is 1% against 79%.",
    rule: "CBMM's average share is below Linux's, fragmented and not, provided that its profiles asked for some huge pages",
    judge: Judge::Trials {
        kinds: &USUAL,
        rule: |trials| {
            let shares = measure(trials, |run| peak_usage(run)?.efficiency())?;
            let percent = |is_fragmented| {
                let pairs = pairs(&shares, [Cbmm, Linux], is_fragmented)?;
                anyhow::Ok([0, 1].map(|at| 100.0 * mean(pairs.iter().map(|pair| pair[at]))))
            };
            let (whole, fragmented) = (percent(false)?, percent(true)?);
            let words = |[cbmm, linux]: [f64; 2]| format!("{cbmm:.0}% against {linux:.0}%");
            let shown = side_by_side(efficiencies, &PUBLISHED_SHARES, &shares, trials)?;
            Ok(
                Judgement::new(whole[0] < whole[1] && fragmented[0] < fragmented[1], shown)
                    .merit(
                        "Memory in huge pages, CBMM against Linux",
                        "55% against 84%",
                        words(whole),
                    )
                    .merit("Fragmented", "1% against 79%", words(fragmented))
                    .provided(
                        whole[0] > 0.0,
                        "CBMM's profiles gave it no huge page at all",
                    ),
            )
        },
    },
};

const GENERAL: Finding = Finding {
    id: "general",
    title: "General profile: one benefit for all workloads keeps most of the gain",
    paper: "CBMM has benefits even when its profiles are imprecise.",
    rule: "with memory fragmented, the runtime is below Linux's and at most 1.1 times that with the measured profile, by the geometric mean, provided that the host is not emulated",
    judge: Judge::Trials {
        kinds: &[(Linux, true), (Cbmm, true), (General, true)],
        rule: |trials| other_profile(trials, General, 1.1, ["Below 1x", "Near 1x"]),
    },
};

const PER_APP: Finding = Finding {
    id: "perapp",
    title: "Per-application profile: one benefit for each workload keeps most of the gain",
    judge: Judge::Trials {
        kinds: &[(Linux, true), (Cbmm, true), (PerApp, true)],
        rule: |trials| other_profile(trials, PerApp, 1.1, ["Below 1x", "Near 1x"]),
    },
    ..GENERAL
};

const TUNED: Finding = Finding {
    id: "tuned",
    title: "Tuned profile: raising the benefits gains more",
    paper: "With memory fragmented, tuned profiles take 36% less time than Linux, where measured ones take 31% less.",
    rule: "with memory fragmented, the runtime is below Linux's and no more than that with the measured profile, by the geometric mean, provided that the host is not emulated",
    judge: Judge::Trials {
        kinds: &[(Linux, true), (Cbmm, true), (Tuned, true)],
        rule: |trials| other_profile(trials, Tuned, 1.0, ["0.64x", "0.93x"]),
    },
};

const OTHER_INPUT: Finding = Finding {
    id: "inputs",
    title: "Other input: a profile serves for data that it was not made on",
    paper: "xz is profiled on one archive and run on another, and CBMM keeps its benefits.",
    judge: Judge::Trials {
        kinds: &[(Linux, true), (Cbmm, true), (OtherInput, true)],
        rule: |trials| other_profile(trials, OtherInput, 1.1, ["Below 1x", "Near 1x"]),
    },
    ..GENERAL
};

/// `most` is the limit on its runtime over that with the measured profile.
fn other_profile(
    trials: &[(Trial, &Run)],
    policy: Policy,
    most: f64,
    paper: [&'static str; 2],
) -> Result<Judgement> {
    let seconds = measure(trials, runtime)?;
    let [linux, measured] = [Linux, Cbmm].map(|other| mean_ratio(&seconds, [policy, other], true));
    let (linux, measured) = (linux?, measured?);
    let judgement = Judgement::new(linux < 1.0 && measured <= most, [])
        .merit(
            "Runtime against Linux's, fragmented",
            paper[0],
            format_args!("{linux:.2}x"),
        )
        .merit(
            "Against the measured profile's",
            paper[1],
            format_args!("{measured:.2}x"),
        );
    on_hardware(judgement, trials[0].1)
}

fn on_hardware(judgement: Judgement, run: &Run) -> Result<Judgement> {
    let shortfall = "an emulator has no TLB, and shows what huge pages cost but not what they gain";
    Ok(judgement.provided(!run.summary()?.clock.is_emulated(), shortfall))
}

fn runtime(run: &Run) -> Result<f64> {
    run.fact(RUNTIME).context("it has no runtime")
}

/// The geometric mean over the workloads.
fn mean_ratio(seconds: &[(Trial, f64)], policies: [Policy; 2], is_fragmented: bool) -> Result<f64> {
    let pairs = pairs(seconds, policies, is_fragmented)?.into_iter();
    Ok(mean(pairs.map(|[first, second]| (first / second).ln())).exp())
}

fn measure<T>(trials: &[(Trial, &Run)], of: fn(&Run) -> Result<T>) -> Result<Vec<(Trial, T)>> {
    let measure = |&(trial, run): &(_, &Run)| Ok((trial, of(run).with_context(|| run.stem())?));
    trials.iter().map(measure).collect()
}

fn peak_usage(run: &Run) -> Result<smaps::Usage> {
    text::stream(&run.file("smaps"), smaps::peak_usage)
}

struct Faults {
    latencies: Latencies,
    /// How long they were traced for.
    seconds: f64,
}

impl Faults {
    /// The latency that one fault reaches in each `period`, on average. A percentile would flatter
    /// the policy with more faults.
    fn slowest_in(&self, period: f64) -> u64 {
        let share = (self.seconds / period / self.latencies.count() as f64).min(1.0);
        self.latencies.at(100.0 * (1.0 - share))
    }
}

fn soft_faults(run: &Run) -> Result<Faults> {
    let rejected = (run.file("rejected"), TRACE_THRESHOLD);
    let trace = Trace::load(&run.file("pftrace"), Some(rejected))?;
    let grouping = Grouping {
        exclude: vec!["NOT_ANON".into(), "SWAP".into()],
        combined: true,
        other_category: None,
    };
    // A server's fact leaves out its loading, in which most faults are.
    let millis: f64 = text::load(&run.file("runtime"), |text| Ok(text.trim().parse()?))?;
    Ok(Faults {
        latencies: trace.categories(&grouping)?.swap_remove(0).1,
        seconds: millis.max(1.0) / 1e3,
    })
}

/// The two policies' values, for each workload that has both. There is at least one.
fn pairs<T>(
    values: &[(Trial, T)],
    policies: [Policy; 2],
    is_fragmented: bool,
) -> Result<Vec<[&T; 2]>> {
    let of = |workload, policy| {
        let wanted = Trial::new(workload, policy, is_fragmented);
        Some(&values.iter().find(|(trial, _)| *trial == wanted)?.1)
    };
    let pair = |workload| Some([of(workload, policies[0])?, of(workload, policies[1])?]);
    let pairs: Vec<_> = WORKLOADS.into_iter().filter_map(pair).collect();
    let [first, second] = policies.map(<&str>::from);
    ensure!(
        !pairs.is_empty(),
        "no workload has runs of both {first} and {second}"
    );
    Ok(pairs)
}

fn side_by_side(
    draw: fn(&[Measurement]) -> Result<(Chart, Table)>,
    published: &Published,
    ours: &[(Trial, f64)],
    trials: &[(Trial, &Run)],
) -> Result<[Markup; 4]> {
    let values = (0..PUBLISHED_WORKLOADS.len()).flat_map(|column| published.map(|row| row[column]));
    let theirs = (Trial::each(&PUBLISHED_WORKLOADS, &USUAL).zip(values))
        .map(|(trial, value)| trial.with(value));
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
