//! Each finding of the two papers, on made-up runs.

use std::fs;
use std::path::Path;

use plotting::Run;
use plotting::findings::policies::{self, Policy, Trial};
use plotting::findings::{FINDINGS, Finding, PaperRun, RunSet};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A run whose times and sizes grow with `n`.
fn run(dir: &Path, n: u64, files: &[(&str, Vec<u8>)]) -> Run {
    let path = dir.join(format!("{n}.json"));
    let summary = json!({
        "outcome": "completed", "clock": "hardware", "tsc_khz": 1_000_000,
        "guest_bytes": 1u64 << 30, "wall_seconds": 10 * n, "guest_seconds": 4,
        "compression_ratio": 120 * n, "machine": {"cores": n},
        "workload": {formats::policy::RUNTIME: n, "pages_moved": n},
    });
    let params = json!({"workload": "bmk", "app": "Memcached", "cores": n});
    fs::write(&path, summary.to_string()).unwrap();
    fs::write(path.with_extension("params"), params.to_string()).unwrap();
    for (extension, bytes) in files {
        fs::write(path.with_extension(extension), bytes).unwrap();
    }
    Run::of(&path).unwrap()
}

fn data(finding: &str, n: u64) -> Vec<u8> {
    let line = |at: u64| match finding {
        "fig3a" | "fig3b" | "fig4c" | "fig7" => format!("{}\n", at * at * n * 10),
        "fig6" => format!("Node 0, zone Normal {} 7\n", at * n * 512),
        "table3" => format!("8000000 1 4000 {} 1 2000\n", n * 6_000_000),
        "table4" => format!(
            "threads {n}\nchunks 2\ninit_ns 3\nfree_ns 1\nelapsed_ns {}\n",
            n * n
        ),
        _ => format!(
            "DONE {at}00 Duration {{ secs: 0, nanos: {} }} 0\n",
            1000 * n + at
        ),
    };
    (1..=4).map(line).collect::<String>().into()
}

/// The files of one of CBMM's trials, whose slowest fault took `cycles`.
fn traces(cycles: u64, anonymous_kb: u64, huge_kb: u64) -> [(&'static str, Vec<u8>); 3] {
    let smaps =
        format!("0-1000 rw-p 0 0:0 0\nAnonymous: {anonymous_kb} kB\nAnonHugePages: {huge_kb} kB\n");
    let record = [0, 0, cycles, 0, 0, 0, 0, 0].map(u64::to_le_bytes);
    [
        ("pftrace", record.concat()),
        ("rejected", "0:9".into()),
        ("smaps", smaps.into()),
    ]
}

fn judged(finding: &Finding, runs: impl Iterator<Item = (PaperRun, Run)>) -> String {
    let judgement = finding.judge(&RunSet(runs.collect()));
    format!(
        "{} {}: {}\n",
        finding.id,
        judgement.verdict(),
        judgement.ours
    )
}

#[test]
fn each_of_0sims_findings_reads_its_own_runs() {
    let verdicts = FINDINGS.map(|finding| {
        let dir = TempDir::new().unwrap();
        let runs = finding.paper_runs.iter().zip(1..).map(|(&key, n)| {
            let files =
                ["out", "nonlocal", "memcached_latency"].map(|name| (name, data(finding.id, n)));
            (key, run(dir.path(), n, &files))
        });
        judged(finding, runs)
    });
    assert_eq!(verdicts.concat(), include_str!("findings-0sim.txt"));
}

#[test]
fn each_of_cbmms_findings_sets_it_against_linux() {
    let dir = TempDir::new().unwrap();
    let verdicts = policies::FINDINGS.map(|finding| {
        let trials = Trial::all("xz").chain(Trial::all("canneal"));
        let runs = trials.zip(1..).map(|(trial, n)| {
            let cycles = if trial.policy == Policy::Cbmm {
                20_000
            } else {
                n * 1_000_000
            };
            let files = traces(cycles, n, 1);
            (PaperRun::Trial(trial), run(dir.path(), n, &files))
        });
        judged(finding, runs)
    });
    assert_eq!(verdicts.concat(), include_str!("findings-cbmm.txt"));
}

/// The verdict on runs that each have this data, and this in their summary.
fn verdict(id: &str, runs: &[(&str, Value)]) -> &'static str {
    let finding = FINDINGS.iter().find(|it| it.id == id).unwrap();
    let dir = TempDir::new().unwrap();
    let runs = (finding.paper_runs.iter().zip(runs).zip(1..)).map(|((&key, (data, more)), n)| {
        let files = ["out", "memcached_latency"].map(|name| (name, data.as_bytes().into()));
        (key, amended(&run(dir.path(), n, &files), more))
    });
    finding.judge(&RunSet(runs.collect())).verdict()
}

fn amended(run: &Run, more: &Value) -> Run {
    let mut summary = json!(run.summary);
    (summary.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    fs::write(run.file("json"), summary.to_string()).unwrap();
    Run::of(&run.file("json")).unwrap()
}

#[test]
fn no_runs_test_nothing() {
    for finding in FINDINGS.iter().chain(&policies::FINDINGS) {
        assert_eq!(finding.judge(&RunSet::default()).verdict(), "not tested");
    }
}

#[test]
fn fragmentation_is_judged_once_memory_has_run_low() {
    let of_mix = |pages: [u32; 2]| {
        let mix = pages.map(|it| format!("Node 0, zone Normal {it} 0\n"));
        let mix = mix[0].clone() + &mix[1].repeat(7);
        let redis = "Node 0, zone Normal 10 0\n".repeat(8);
        verdict("fig6", &[(&redis, json!({})), (&mix, json!({}))])
    };
    assert_eq!(of_mix([100, 30_000]), "holds");
    assert_eq!(of_mix([100, 1_000]), "does not hold");
    assert_eq!(of_mix([20_000, 30_000]), "not tested");
}

#[test]
fn reclaim_is_judged_on_many_pages_that_were_written() {
    let of_4x = |direct: &str, count: u32, written: u32| {
        let facts =
            |count| json!({"workload": {"direct_reclaims": count, "pages_swapped_out": written}});
        let data = format!("400000 1 200000 {direct}\n");
        let plain = ("400000 1 200000 800000 1 200000\n", facts(100));
        verdict("table3", &[plain, (&data, facts(count))])
    };
    assert_eq!(of_4x("400000 1 200000", 64, 400_000), "holds");
    assert_eq!(of_4x("800000 1 200000", 64, 400_000), "does not hold");
    assert_eq!(of_4x("400000 1 200000", 99, 400_000), "does not hold");
    assert_eq!(of_4x("2050 1 1025", 64, 400_000), "not tested");
    assert_eq!(of_4x("400000 1 200000", 64, 50), "not tested");
}

#[test]
fn threads_are_judged_on_clocks_that_were_kept_together() {
    let of_threads = |ns: u32, limit: u32| {
        let boot = |ns| format!("threads 1\nchunks 2\ninit_ns 3\nfree_ns 1\nelapsed_ns {ns}\n");
        let data = [100, 400, 400, ns].map(boot);
        let clock = json!({"fidelity": {"drift_limit_cycles": limit}});
        verdict("table4", &data.each_ref().map(|it| (&**it, clock.clone())))
    };
    assert_eq!(of_threads(140, 1000), "holds");
    assert_eq!(of_threads(390, 1000), "does not hold");
    assert_eq!(of_threads(140, 0), "not tested");
}

#[test]
fn compaction_is_judged_where_it_failed_and_retried() {
    let of_compacted = |cycles: &str, undone: u32| {
        let facts = json!({"workload": {"pages_moved": 1000, "pages_undone": undone}});
        verdict("fig7", &[("10\n10\n20\n", json!({})), (cycles, facts)])
    };
    assert_eq!(of_compacted("220\n220\n90000\n", 500), "holds");
    assert_eq!(of_compacted("20\n20\n90000\n", 500), "does not hold");
    assert_eq!(of_compacted("220\n220\n300\n", 500), "does not hold");
    assert_eq!(of_compacted("220\n220\n90000\n", 5), "not tested");
}

#[test]
fn cbmm_is_judged_in_a_full_guest_on_a_true_clock() {
    let verdicts = |clock: &str, mib: u64, cbmm_cycles: u64, cbmm_huge_kb: u64| {
        let dir = TempDir::new().unwrap();
        let runs = Trial::all("xz").zip(1..).map(|(trial, n)| {
            let is_cbmm = trial.policy == Policy::Cbmm;
            let (cycles, huge_kb) = if is_cbmm {
                (cbmm_cycles, cbmm_huge_kb)
            } else {
                (9_000_000, 8192)
            };
            let run = run(dir.path(), n, &traces(cycles, mib << 10, huge_kb));
            let more = json!({"clock": clock, "workload": {formats::policy::RUNTIME: cycles}});
            (PaperRun::Trial(trial), amended(&run, &more))
        });
        let runs = RunSet(runs.collect());
        policies::FINDINGS.map(|finding| finding.judge(&runs).holds)
    };
    let (yes, no) = (Some(true), Some(false));
    assert_eq!(verdicts("hardware", 768, 20_000, 2048), [yes; 3]);
    assert_eq!(verdicts("hardware", 768, 9_900_000, 9000), [no; 3]);
    assert_eq!(verdicts("hardware", 12, 20_000, 0), [None, yes, None]);
    assert_eq!(verdicts("counted", 768, 20_000, 2048), [yes, None, yes]);
    assert_eq!(verdicts("emulated", 768, 20_000, 2048), [None, None, yes]);
}
