//! Each finding of the two papers, on made-up runs.

use std::fs;
use std::path::Path;

use plotting::Run;
use plotting::findings::policies::{self, Policy, Trial};
use plotting::findings::{FINDINGS, Finding, PaperRun, RunSet};
use serde_json::json;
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
            let smaps = format!("0-1000 rw-p 0 0:0 0\nAnonymous: {n} kB\nAnonHugePages: 1 kB\n");
            let files = [
                (
                    "pftrace",
                    [0, 0, cycles, 0, 0, 0, 0, 0].map(u64::to_le_bytes).concat(),
                ),
                ("rejected", "0:9".into()),
                ("smaps", smaps.into()),
            ];
            (PaperRun::Trial(trial), run(dir.path(), n, &files))
        });
        judged(finding, runs)
    });
    assert_eq!(verdicts.concat(), include_str!("findings-cbmm.txt"));
}
