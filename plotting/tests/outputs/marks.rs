//! A run's marks and label, in everything that is made of the run.

use std::fs;

use formats::far_memory::{self, Measured};
use plotting::findings::policies::{self, Trial};
use plotting::findings::{FINDINGS, PaperRun, RunSet};
use plotting::sweeps::Sweep;
use plotting::{Figure, Report, Run, Tabulation};
use serde_json::json;
use tempfile::TempDir;

const MARK: &str = "time was forced";

/// A folder with one run, named `a`, and the argument that names the run.
fn run(params: serde_json::Value, out: &str, marks: &[&str]) -> (TempDir, [String; 1]) {
    let point = Measured {
        seconds: 1.0,
        operations: 5,
        ..Measured::default()
    };
    let summary = json!({
        "outcome": "completed",
        "clock": "hardware",
        "tsc_khz": 1_000_000,
        "fidelity": {"marks": marks},
        "guest_bytes": 1,
        "workload": {far_memory::FACT: [point], formats::policy::RUNTIME: 2.0},
    });
    let dir = crate::folder_of(&[
        ("a.params", &params.to_string()),
        ("a.json", &summary.to_string()),
        ("a.out", out),
    ]);
    let arg = dir.path().join("a.out").display().to_string();
    (dir, [arg])
}

fn reclaim(marks: &[&str]) -> (TempDir, [String; 1]) {
    let params = json!({"workload": "swap_memhog", "factor": 0, "label": "<mine>"});
    run(params, "8000000 1 4000 6000000 1 2000\n", marks)
}

#[test]
fn a_figure_has_the_label_and_the_marks() {
    let (_dir, args) = run(json!({"label": "mine", "cores": 1}), "5\n7\n", &[MARK]);
    let (chart, remarks) = Figure::CyclesCdf.draw_from_args(&args).unwrap();
    assert_eq!(chart.caveat.unwrap(), "marked timings");
    assert_eq!(chart.series[0].label, "mine");
    assert!(matches!(&remarks.warnings[..], [warning] if warning.ends_with(MARK)));
    let (chart, _) = Figure::CyclesCdf
        .draw_from_args(&[format!("typed:{}", args[0])])
        .unwrap();
    assert_eq!(chart.series[0].label, "typed");
}

#[test]
fn a_table_names_its_marked_rows_even_as_csv() {
    for (marks, name) in [(&[MARK][..], "\n<mine> (marked),"), (&[], "\n<mine>,")] {
        let (_dir, args) = reclaim(marks);
        let (table, _) = Tabulation::Table3.make_from_args(&args).unwrap();
        assert!(
            String::from_utf8(table.csv().unwrap())
                .unwrap()
                .contains(name)
        );
        assert_eq!(table.caveat.is_some(), !marks.is_empty());
    }
}

#[test]
fn a_sweep_has_the_label_and_the_marks_in_its_figure_and_its_table() {
    let params = json!({"workload": far_memory::FACT, "app": "gups", "label": "mine", "cores": 1});
    let (_dir, [arg]) = run(params, "", &[MARK]);
    let (chart, table, _) = Sweep::Throughput
        .draw_from_args(&["latency".into(), arg])
        .unwrap();
    assert_eq!(chart.series[0].label, "mine");
    assert_eq!(chart.caveat.unwrap(), "marked timings");
    assert_eq!(table.unwrap().caveat.unwrap(), "marked timings");
}

#[test]
fn a_verdict_says_when_its_own_runs_are_marked() {
    let fig3b = FINDINGS.iter().find(|it| it.id == "fig3b").unwrap();
    let folders = [
        ("5\n7\n", &[][..]),
        ("5\n7\n", &[MARK]),
        ("5\n70\n", &[MARK]),
    ]
    .map(|(data, marks)| run(json!({}), data, marks));
    let [sound, marked, control] = folders
        .each_ref()
        .map(|(_, [arg])| Run::of(arg.as_ref()).unwrap());
    let mut runs = RunSet(
        [
            (PaperRun::Touch, sound.clone()),
            (PaperRun::TouchOnHost, sound),
            (PaperRun::Unhidden(&PaperRun::Touch), control),
        ]
        .into(),
    );
    assert_eq!(fig3b.judge(&runs).verdict(), "holds");
    runs.0.insert(PaperRun::TouchOnHost, marked);
    let judgement = fig3b.judge(&runs);
    assert_eq!(judgement.verdict(), "holds, on marked runs");
    assert!(judgement.remarks.concat().contains(MARK));
}

#[test]
fn cbmm_s_verdicts_and_figures_have_the_marks() {
    let (_dir, [arg]) = run(json!({"cores": 1}), "", &[MARK]);
    let trials = Trial::each(&["xz"], &policies::USUAL)
        .map(|trial| (PaperRun::Trial(trial), Run::of(arg.as_ref()).unwrap()));
    let runtimes = policies::FINDINGS[1];
    let findings = [(runtimes, runtimes.judge(&RunSet(trials.collect())))];
    let page = Report {
        title: "t",
        findings: &findings,
        runs: &[],
    }
    .html();
    assert!(
        page.contains("does not hold, on marked runs"),
        "{}",
        findings[0].1.remarks.concat()
    );
    // Our figure and table have the caveat, and the published ones do not.
    assert_eq!(page.matches("marked timings").count(), 2);
}

#[test]
fn a_report_has_the_label_and_the_marks() {
    let (dir, [arg]) = reclaim(&[MARK]);
    fs::remove_file(dir.path().join("a.out")).unwrap();
    let runs = [Run::of(arg.as_ref()).unwrap()];
    let page = Report {
        title: "t",
        findings: &[],
        runs: &runs,
    }
    .html();
    for words in ["<h3>&lt;mine&gt; ", ">marked</span>", "1 of 1", MARK] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_guest_on_another_kernel_than_its_reference_is_marked_with_both() {
    let fig3a = FINDINGS.iter().find(|it| it.id == "fig3a").unwrap();
    for (guest_kernel, is_marked) in [("6.12-amd64", false), ("6.12-cloud-amd64", true)] {
        let folders = [(1, guest_kernel), (0, "")].map(|(guest_bytes, guest_kernel)| {
            let summary = json!({
                "outcome": "completed",
                "tsc_khz": 1_000_000,
                "guest_bytes": guest_bytes,
                "machine": {"host_kernel": "6.12-amd64", "guest_kernel": guest_kernel},
            });
            crate::folder_of(&[("a.json", &summary.to_string()), ("a.out", "5\n7\n9\n")])
        });
        let files = folders.each_ref().map(|dir| dir.path().join("a.out"));
        let [guest, host] = files.each_ref().map(|file| Run::of(file).unwrap());
        let args = files.map(|file| file.display().to_string());

        let (chart, _) = Figure::DerivCyclesCdf.draw_from_args(&args).unwrap();
        let marks = plotting::marks([&guest, &host]).pop_first();
        let runs = [
            (PaperRun::TimeLoop, guest),
            (PaperRun::TimeLoopOnHost, host),
        ];
        let judgement = fig3a.judge(&RunSet(runs.into()));
        assert_eq!(judgement.is_marked, is_marked);
        for text in [chart.caveat, marks, Some(judgement.remarks.concat())] {
            let both = "6.12-cloud-amd64 in the guest, 6.12-amd64 with no guest";
            assert_eq!(text.is_some_and(|text| text.contains(both)), is_marked);
        }
    }
}
