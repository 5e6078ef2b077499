//! Each rule of the papers, on made-up runs: it can hold, fail, and decline to judge.

use std::fs;

use formats::policy::{RUNTIME, SHUFFLED};
use plotting::findings::policies::{self, Policy};
use plotting::findings::{FINDINGS, Finding, Judgement, PaperRun, RunSet, far_memory, verdicts};
use plotting::{Report, Run};
use serde_json::{Value, json};
use tempfile::TempDir;

const HOLDS: &str = "holds";
const FAILS: &str = "does not hold";
const UNTESTED: &str = "not tested";

/// A run's data, and how its summary differs from that of a hidden guest on hardware.
#[derive(Clone, Default)]
struct Made {
    files: Vec<(&'static str, Vec<u8>)>,
    summary: Value,
}

fn data(text: impl Into<String>) -> Made {
    let text = text.into();
    let files = ["out", "nonlocal", "memcached_latency"].map(|name| (name, text.clone().into()));
    Made {
        files: files.into(),
        summary: json!({}),
    }
}

fn summary(more: Value) -> Made {
    data("").with(more)
}

impl Made {
    fn with(mut self, more: Value) -> Self {
        (self.summary.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
        self
    }

    fn facts(self, facts: Value) -> Self {
        self.with(json!({"workload": facts}))
    }

    fn on(self, clock: &str) -> Self {
        self.with(json!({"clock": clock}))
    }

    fn save(self, dir: &TempDir, number: usize) -> Run {
        let path = dir.path().join(format!("{number}.json"));
        let usual = summary(json!({
            "outcome": "completed", "tsc_khz": 1_000_000, "fidelity": {"hiding": true},
            "guest_bytes": 1u64 << 30, "host_bytes": 1 << 28, "wall_seconds": 1, "guest_seconds": 1,
        }));
        fs::write(&path, usual.with(self.summary).summary.to_string()).unwrap();
        let params = json!({"workload": "bmk", "app": "Memcached", "cores": number + 1});
        fs::write(path.with_extension("params"), params.to_string()).unwrap();
        for (extension, bytes) in self.files {
            fs::write(path.with_extension(extension), bytes).unwrap();
        }
        Run::of(&path).unwrap()
    }
}

fn find(all: &[&'static Finding], id: &str) -> &'static Finding {
    all.iter().find(|it| it.id == id).unwrap()
}

fn judge(finding: &Finding, make: impl Fn(usize, PaperRun) -> Made) -> Judgement {
    let (dir, mut runs) = (TempDir::new().unwrap(), RunSet::default());
    for role in finding.paper_runs(&["xz"]) {
        let number = runs.0.len();
        runs.0
            .entry(role)
            .or_insert_with(|| make(number, role).save(&dir, number));
    }
    let judgement = finding.judge(&runs);
    let remarks = judgement.remarks.concat();
    assert!(!remarks.contains("Not measured"), "{remarks}");
    judgement
}

/// `runs` are the finding's own, and then those that only its control has.
fn verdict<const N: usize>(id: &str, runs: [Made; N]) -> &'static str {
    let finding = find(&[&FINDINGS[..], &far_memory::FINDINGS].concat(), id);
    judge(finding, |number, _| runs[number].clone()).verdict()
}

/// Timestamps with these gaps, each so many times.
fn stamps(gaps: &[(u64, usize)]) -> Made {
    let gaps = gaps.iter().flat_map(|&(gap, count)| vec![gap; count]);
    let lines = gaps.scan(0, |now, gap| {
        *now += gap;
        Some(format!("{now}\n"))
    });
    data(lines.collect::<String>())
}

fn insertions(micros: [u64; 4]) -> Made {
    let line = |(at, micros)| format!("DONE {at}00 Duration {{ secs: 0, nanos: {micros}000 }} 0\n");
    data((1..).zip(micros).map(line).collect::<String>())
}

#[test]
fn no_runs_test_nothing() {
    for finding in [&FINDINGS[..], &policies::FINDINGS, &far_memory::FINDINGS].concat() {
        assert_eq!(finding.judge(&RunSet::default()).verdict(), UNTESTED);
    }
}

#[test]
fn interruptions_must_be_as_short_as_with_no_guest() {
    let run = |long, count| stamps(&[(10, 2000), (long, count)]);
    let of = |guest| verdict("fig3a", [guest, run(3000, 5), run(9000, 5)]);
    assert_eq!(of(run(3100, 5)), HOLDS);
    assert_eq!(of(run(9000, 5)), FAILS);
    assert_eq!(of(run(3100, 1)), UNTESTED);
}

#[test]
fn a_rare_slow_touch_fails_though_the_percentiles_agree() {
    let run = |fault| stamps(&[(10, 512), (fault, 1)]);
    let of = |guest, control| verdict("fig3b", [guest, run(200_000), control]);
    assert_eq!(of(run(210_000), run(900_000)), HOLDS);
    assert_eq!(of(run(900_000), run(900_000)), FAILS);
    assert_eq!(of(run(210_000), run(210_000)), UNTESTED);
    let roomy = run(210_000).with(json!({"host_bytes": 1u64 << 31}));
    assert_eq!(of(roomy, run(900_000)), UNTESTED);
}

#[test]
fn an_emulators_noise_excuses_only_a_guest_whose_time_was_hidden() {
    let run = |gap| stamps(&[(gap, 9)]).on("emulated");
    let of = |guest| verdict("fig3b", [guest, run(100), run(900)]);
    assert_eq!(of(run(100)), HOLDS);
    assert_eq!(of(run(900)), UNTESTED);
    assert_eq!(
        of(run(900).with(json!({"fidelity": {"hiding": false}}))),
        FAILS
    );
}

#[test]
fn insertions_must_be_level_and_as_fast_as_with_no_guest() {
    for id in ["fig3c", "fig4b"] {
        let of = |guest, control| verdict(id, [guest, [100; 4], control].map(insertions));
        assert_eq!(of([103; 4], [130; 4]), HOLDS);
        assert_eq!(of([130; 4], [130; 4]), FAILS);
        assert_eq!(of([70, 100, 100, 130], [130; 4]), FAILS);
        assert_eq!(of([103; 4], [103; 4]), UNTESTED);
    }
}

#[test]
fn a_busy_host_must_show_only_when_unhidden() {
    let of = |busy, shown| {
        verdict(
            "fig4a",
            [busy, 100, shown, 120].map(|it| insertions([it; 4])),
        )
    };
    assert_eq!(of(102, 240), HOLDS);
    assert_eq!(of(120, 240), FAILS);
    assert_eq!(of(102, 121), UNTESTED);
}

#[test]
fn scattered_stores_are_slower_within_a_limit_on_hardware() {
    let of = |guest, clock| {
        let runs = [guest, 200, 10, 10].map(|ns| data(format!("{ns}\n")).on(clock));
        verdict("fig4c", runs)
    };
    assert_eq!(of(500, "hardware"), HOLDS);
    assert_eq!(of(201, "hardware"), FAILS);
    assert_eq!(of(5000, "hardware"), FAILS);
    assert_eq!(of(500, "counted"), UNTESTED);
}

#[test]
fn compression_is_judged_on_data_that_the_host_cannot_hold() {
    let of = |redis: u32, filled: u32| {
        let run = |ratio| {
            summary(json!({"compression_ratio": ratio})).facts(json!({"filled_bytes": filled}))
        };
        verdict("table2", [215, redis, 327, 2, 1].map(run))
    };
    assert_eq!(of(231, 1 << 30), HOLDS);
    assert_eq!(of(50, 1 << 30), FAILS);
    assert_eq!(of(231, 1 << 29), UNTESTED);
}

#[test]
fn swap_alone_is_judged_once_it_has_been_used() {
    let of = |seconds: u32, spilled: u32| {
        let without = summary(json!({"wall_seconds": seconds, "spilled_bytes_peak": spilled}));
        verdict(
            "uncompressed",
            [without.facts(json!({"filled_bytes": 1000})), data("")],
        )
    };
    assert_eq!(of(10, 500), HOLDS);
    assert_eq!(of(1, 500), FAILS);
    assert_eq!(of(10, 0), UNTESTED);
}

#[test]
fn the_slowdown_is_judged_on_vcpus_with_their_own_processors() {
    let of = |most: u32, pinned: &[u32]| {
        let run =
            |seconds| summary(json!({"wall_seconds": seconds, "machine": {"pinned_to": pinned}}));
        verdict("fig5", [12, 20, most, 1, 1].map(run))
    };
    assert_eq!(of(25, &[0, 1]), HOLDS);
    assert_eq!(of(13, &[0, 1]), FAILS);
    assert_eq!(of(25, &[]), UNTESTED);
}

#[test]
fn fragmentation_is_judged_once_memory_has_run_low() {
    for id in ["fig6a", "fig6b"] {
        let of = |pages: u32, reclaimed: u32, huge: u32| {
            let facts = json!({"anonymous_pages_reclaimed": reclaimed, "anon_huge_bytes": huge});
            let run = |pages| data(format!("Node 0, zone Normal {pages} 0\n").repeat(8));
            verdict(id, [10, pages].map(|pages| run(pages).facts(facts.clone())))
        };
        assert_eq!(of(30_000, 9, 9), HOLDS);
        assert_eq!(of(1000, 9, 9), FAILS);
        assert_eq!(of(30_000, 0, 9), UNTESTED);
        assert_eq!(of(30_000, 9, 0), UNTESTED);
    }
}

#[test]
fn slabs_are_judged_on_servers_that_took_many_values() {
    let of = |items: [u32; 2], limit: u32| {
        let fills =
            items.map(|items| json!({"value_bytes": 10, "items": items, "limit_bytes": limit}));
        verdict("slabs", [data("").facts(json!({"slabs": fills}))])
    };
    assert_eq!(of([600, 990], 10_000), HOLDS);
    assert_eq!(of([900, 990], 10_000), FAILS);
    assert_eq!(of([60, 99], 1000), UNTESTED);
}

#[test]
fn reclaim_is_judged_on_many_pages_that_were_written() {
    let of_4x = |direct: &str, count: u32, written: u32| {
        let run = |direct, count| {
            let facts = json!({"direct_reclaims": count, "pages_swapped_out": written});
            data(format!("400000 1 200000 {direct}\n")).facts(facts)
        };
        verdict("table3", [run("800000 1 200000", 100), run(direct, count)])
    };
    assert_eq!(of_4x("400000 1 200000", 64, 400_000), HOLDS);
    assert_eq!(of_4x("800000 1 200000", 64, 400_000), FAILS);
    assert_eq!(of_4x("400000 1 200000", 99, 400_000), FAILS);
    assert_eq!(of_4x("2050 1 1025", 64, 400_000), UNTESTED);
    assert_eq!(of_4x("400000 1 200000", 64, 50), UNTESTED);
}

#[test]
fn threads_are_judged_on_clocks_that_were_kept_together() {
    let of = |ns: u32, limit: u32, clock| {
        let boot = |ns| {
            data(format!(
                "threads 1\nchunks 2\ninit_ns 3\nfree_ns 1\nelapsed_ns {ns}\n"
            ))
        };
        let kept = json!({"fidelity": {"drift_limit_cycles": limit}});
        verdict(
            "table4",
            [100, 400, 400, ns].map(|ns| boot(ns).with(kept.clone()).on(clock)),
        )
    };
    assert_eq!(of(140, 1000, "counted"), HOLDS);
    assert_eq!(of(390, 1000, "counted"), FAILS);
    assert_eq!(of(140, 0, "counted"), UNTESTED);
    assert_eq!(of(140, 1000, "emulated"), UNTESTED);
}

#[test]
fn compaction_is_judged_where_it_failed_and_a_spinning_thread_did_no_harm() {
    const WRECKED: &str = "220\n220\n90000\n";
    const HALVED: &str = "20\n20\n40\n";
    let of = |compacted: &str, undone: u32, spinning: &str| {
        let facts = json!({"pages_moved": 1000, "pages_undone": undone});
        verdict(
            "fig7",
            [
                data(compacted).facts(facts),
                data("10\n10\n20\n"),
                data(spinning),
            ],
        )
    };
    assert_eq!(of(WRECKED, 500, HALVED), HOLDS);
    assert_eq!(of("20\n20\n90000\n", 500, HALVED), FAILS);
    assert_eq!(of("220\n220\n300\n", 500, HALVED), FAILS);
    assert_eq!(of(WRECKED, 5, HALVED), UNTESTED);
    assert_eq!(of(WRECKED, 500, WRECKED), UNTESTED);
}

/// Each point has its faults, the delay asked for, and what each fault cost the workload.
fn far(points: &[(u32, f64, f64)]) -> Made {
    let point = |&(faults, asked, seen): &(u32, f64, f64)| {
        json!({
            "local_pages": faults, "operations": 1,
            "local_seconds": 1, "seconds": 1.0 + f64::from(faults) * seen / 1e9,
            "faults": {"anonymous": faults, "delay_asked_ns": asked, "delay_achieved_ns": asked, "handler_ns": 3000},
        })
    };
    data("").facts(json!({"far_memory": points.iter().map(point).collect::<Value>()}))
}

#[test]
fn delays_are_judged_above_the_cost_of_a_fault() {
    let sweep = |longest: f64, error: f64| {
        far(&[1e3, 4e3, 8e3, longest].map(|ns| (9, ns, ns.max(3e3) + error)))
    };
    let of = |run| verdict("delay", [run]);
    assert_eq!(of(sweep(2e4, 100.0)), HOLDS);
    assert_eq!(of(sweep(2e4, 2000.0)), FAILS);
    assert_eq!(of(sweep(2e3, 100.0)), UNTESTED);
}

#[test]
fn dime_is_set_against_the_whole_system() {
    let overhead =
        |faults, ns| verdict("overhead", [ns, 7800.0].map(|ns| far(&[(faults, ns, ns)])));
    assert_eq!(overhead(5000, 4850.0), HOLDS);
    assert_eq!(overhead(5000, 7500.0), FAILS);
    assert_eq!(overhead(50, 4850.0), UNTESTED);

    let isolation =
        |faults: [u32; 6]| verdict("isolation", faults.map(|it| far(&[(it, 1.0, 1.0)])));
    assert_eq!(isolation([5000, 5000, 5050, 10_000, 8000, 10_000]), HOLDS);
    assert_eq!(isolation([5000, 5000, 7000, 10_000, 8000, 10_000]), FAILS);
    assert_eq!(isolation([5000, 5000, 5050, 10_000, 8000, 16_000]), FAILS);
    assert_eq!(isolation([50, 50, 50, 100, 80, 100]), UNTESTED);
}

/// One of CBMM's trials, with 768 MiB in a guest of 1 GiB.
#[derive(Clone, Copy)]
struct Traced {
    worst_cycles: u64,
    mib: u64,
    huge_kb: u64,
    seconds: f64,
    clock: &'static str,
    is_shuffled: bool,
}

const LINUX: Traced = Traced {
    worst_cycles: 9_000_000,
    mib: 768,
    huge_kb: 700 << 10,
    seconds: 10.0,
    clock: "hardware",
    is_shuffled: true,
};
const CBMM: Traced = Traced {
    worst_cycles: 20_000,
    huge_kb: 2048,
    seconds: 7.0,
    ..LINUX
};

/// The trials of the finding's own policy are `ours`, and the others share its surroundings.
fn cbmm(id: &str, policy: Policy, ours: Traced) -> &'static str {
    let make = |_, role| {
        let it = match role {
            PaperRun::Trial(trial) if trial.policy == policy => ours,
            PaperRun::Trial(trial) if trial.policy == Policy::Cbmm => CBMM,
            _ => LINUX,
        };
        let smaps = format!(
            "0-1000 rw-p 0 0:0 0\nAnonymous: {} kB\nAnonHugePages: {} kB\n",
            ours.mib << 10,
            it.huge_kb
        );
        let files = vec![
            (
                "pftrace",
                [0, 0, it.worst_cycles, 0, 0, 0, 0, 0]
                    .map(u64::to_le_bytes)
                    .concat(),
            ),
            ("rejected", "0:9".into()),
            ("smaps", smaps.into()),
            ("runtime", "1000\n".into()),
        ];
        let facts = json!({RUNTIME: it.seconds, SHUFFLED: it.is_shuffled});
        Made { files, ..data("") }.facts(facts).on(ours.clock)
    };
    judge(find(&policies::FINDINGS, id), make).verdict()
}

#[test]
fn tails_are_judged_in_a_full_shuffled_guest_on_a_quiet_clock() {
    let of = |ours| cbmm("tails", Policy::General, ours);
    assert_eq!(
        of(Traced {
            clock: "counted",
            ..CBMM
        }),
        HOLDS
    );
    assert_eq!(
        of(Traced {
            worst_cycles: 300_000,
            ..CBMM
        }),
        FAILS
    );
    assert_eq!(of(Traced { mib: 12, ..CBMM }), UNTESTED);
    assert_eq!(
        of(Traced {
            is_shuffled: false,
            ..CBMM
        }),
        UNTESTED
    );
    assert_eq!(
        of(Traced {
            clock: "emulated",
            ..CBMM
        }),
        UNTESTED
    );
}

#[test]
fn tails_are_not_judged_if_linux_took_no_huge_pages() {
    let linux = Traced {
        huge_kb: 8192,
        ..LINUX
    };
    assert_eq!(cbmm("tails", Policy::Linux, linux), UNTESTED);
}

#[test]
fn frugality_is_judged_if_the_profile_asked_for_huge_pages() {
    let of = |huge_kb| cbmm("fig6", Policy::Cbmm, Traced { huge_kb, ..CBMM });
    assert_eq!([2048, 750 << 10, 0].map(of), [HOLDS, FAILS, UNTESTED]);
}

#[test]
fn only_the_trials_that_a_rule_judges_can_mark_it() {
    let is_marked = |marked| {
        let dir = TempDir::new().unwrap();
        let kinds = [Policy::Linux, Policy::Cbmm, Policy::Tuned, Policy::HawkEye];
        let runs = kinds.into_iter().enumerate().map(|(number, policy)| {
            let marks = Vec::from_iter((policy == marked).then_some("time was forced"));
            let made = summary(json!({"fidelity": {"marks": marks}})).facts(json!({RUNTIME: 1}));
            let trial = policies::Trial::new("xz", policy, true);
            (PaperRun::Trial(trial), made.save(&dir, number))
        });
        let judgement = find(&policies::FINDINGS, "tuned").judge(&RunSet(runs.collect()));
        judgement.remarks.concat().contains("Marked runs")
    };
    assert_eq!(
        [Policy::Tuned, Policy::HawkEye].map(is_marked),
        [true, false]
    );
}

#[test]
fn runtimes_are_judged_on_hardware() {
    for (id, policy, too_slow) in [
        ("fig5", Policy::Cbmm, 11.0),
        ("general", Policy::General, 8.0),
        ("perapp", Policy::PerApp, 8.0),
        ("tuned", Policy::Tuned, 7.1),
        ("inputs", Policy::OtherInput, 8.0),
    ] {
        let of = |seconds, clock| {
            cbmm(
                id,
                policy,
                Traced {
                    seconds,
                    clock,
                    ..CBMM
                },
            )
        };
        assert_eq!(of(6.5, "hardware"), HOLDS, "{id}");
        assert_eq!(of(too_slow, "hardware"), FAILS, "{id}");
        assert_eq!(of(6.5, "counted"), UNTESTED, "{id}");
    }
}

#[test]
fn the_table_and_the_page_have_the_papers_figure_ours_and_the_controls() {
    let finding = find(&FINDINGS, "fig4a");
    let runs = |number: usize, _| insertions([[102, 100, 121, 120][number]; 4]);
    let judged = [(finding, judge(finding, runs))];
    let text = verdicts(&judged);
    let page = Report {
        title: "t",
        findings: &judged,
        runs: &[],
    }
    .html();
    for words in [
        UNTESTED,
        "Alike",
        "1.02x: 102 µs against 100 µs",
        "1.01x: 121 µs",
        "the control passes too",
    ] {
        assert!(
            text.contains(words) && page.contains(words),
            "{words}: {text}"
        );
    }
}
