//! A run's part of a report: its outcome, figures, fidelity and settings.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use formats::lines::CompactionLine;
use formats::summary::Summary;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{Attachment, badge, command, or_why_not};
use crate::figures::monitors;
use crate::read::MARKED_RUN;
use crate::run::DataKind;
use crate::{Figure, Input, Remarks, Run, Tail};

/// What `scale` records in order to find its own runs again.
const INTERNAL_SETTINGS: [&str; 2] = ["scale_bytes", "scale_template"];

pub fn clock_caveats(runs: &[Run]) -> BTreeSet<&'static str> {
    let summaries = runs.iter().filter_map(|run| run.summary.as_ref());
    summaries
        .filter_map(|summary| summary.clock.caveat())
        .collect()
}

pub fn index(runs: &[Run]) -> Markup {
    html! {
        table {
            @for (number, run) in runs.iter().enumerate() {
                tr { td { a href={ "#run-" (number) } { (run.name()) } } td { code { (command::line(run)) } } td { (outcome(run)) } }
            }
        }
    }
}

pub fn section(number: usize, run: &Run) -> Markup {
    let mut warnings = BTreeSet::new();
    let mut attachments = figures(run)
        .into_iter()
        .map(|(figure, input, tail)| {
            let (chart, remarks) = figure.draw(&[input], tail)?;
            warnings.extend(remarks.warnings);
            Attachment::chart(chart, "")
        })
        .collect::<Vec<_>>();
    for name in monitors::names(run) {
        let mut remarks = Remarks::default();
        match monitors::draw(run, &name, &mut remarks).transpose() {
            Some(chart) => attachments.push(chart.and_then(|mut chart| {
                remarks.summary(&run.file(&name))?;
                chart.caveat = remarks.caveat();
                Attachment::chart(chart, &name)
            })),
            None => remarks.warnings.push(format!(
                "The monitor {name} is not drawn, since its samples are not single numbers."
            )),
        }
        warnings.extend(remarks.warnings);
    }
    // The section states the marks once, and not for each file.
    warnings.retain(|warning| !warning.contains(MARKED_RUN));
    let mut settings = run.params.clone();
    settings.retain(|name, _| !INTERNAL_SETTINGS.contains(&name.as_str()));
    html! {
        section id={ "run-" (number) } {
            h3 { (run.name()) " " (outcome(run)) }
            @if run.label().is_some() { p.note { (run.stem()) } }
            @if let Some(summary) = &run.summary {
                @if let Some(failure) = &summary.failure { p.warning { (failure) } }
                @for warning in &summary.warnings { p.warning { (warning) } }
            }
            @if !run.marks().is_empty() { p.warning { "Marked: " (run.marks().join("; ")) } }
            @for warning in &warnings { p.note { (warning) } }
            (command::section(run))
            div.columns {
                @for attachment in attachments { (or_why_not(attachment)) }
            }
            @if let Some(summary) = &run.summary {
                div.columns {
                    div { h4 { "Outcome" } (pairs(overview(summary))) }
                    @if summary.guest_bytes > 0 { div { h4 { "Fidelity" } (pairs(fidelity(summary))) } }
                }
                details { summary { "What the workload did" } (fields(&json!(summary.workload))) }
                details { summary { "All measures of fidelity" } (fields(&json!(summary.fidelity))) }
            }
            details { summary { "Settings" } (fields(&json!(settings))) }
        }
    }
}

fn figures(run: &Run) -> Vec<(Figure, Input, Tail)> {
    let label = run
        .label()
        .or(run.text("app"))
        .or(run.text("workload"))
        .unwrap_or_default();
    let of = |figure, extension, tail| (figure, run.input(label, extension), tail);
    match run.data_kind() {
        DataKind::Insertions => vec![
            of(Figure::MemcachedTimePerOp, "out", Tail::Linear),
            of(Figure::MemcachedCdf, "out", Tail::Linear),
        ],
        DataKind::Touch => vec![
            of(Figure::TouchCdf, "out", Tail::CloseToOne),
            of(Figure::TouchTimeElapsed, "out", Tail::Linear),
        ],
        DataKind::TimeLoop => vec![of(Figure::DerivCyclesCdf, "out", Tail::CloseToOne)],
        DataKind::Locality => vec![of(Figure::DerivCyclesCdf, "params", Tail::Linear)],
        DataKind::Compaction => vec![of(
            Figure::CyclesCdf,
            CompactionLine::LATENCY_EXTENSION,
            Tail::CloseToOne,
        )],
        DataKind::Fragmentation => vec![of(Figure::Buddyinfo, "out", Tail::Linear)],
        DataKind::MemInit | DataKind::Reclaim | DataKind::Other => Vec::new(),
    }
}

fn outcome(run: &Run) -> Markup {
    let word = (run.summary.as_ref()).map_or("no summary".into(), |summary| {
        plain(&json!(summary.outcome))
    });
    html! {
        (badge(run.has_completed(), &word))
        @if !run.marks().is_empty() { " " (badge(Some(false), "marked")) }
    }
}

fn overview(summary: &Summary) -> Vec<(&'static str, String)> {
    let size = |bytes| ByteSize(bytes).to_string();
    let mut rows = vec![
        (
            "Host",
            format!(
                "{}, Linux {}",
                size(summary.host_bytes),
                summary.machine.host_kernel
            ),
        ),
        (
            "Clock",
            format!("{}, {} kHz", plain(&json!(summary.clock)), summary.tsc_khz),
        ),
        ("Wall time", format!("{:.1} s", summary.wall_seconds)),
    ];
    if summary.guest_bytes > 0 {
        let ratio = summary.compression_ratio;
        rows.extend([
            (
                "Guest",
                format!(
                    "{}, Linux {}",
                    size(summary.guest_bytes),
                    summary.machine.guest_kernel
                ),
            ),
            ("Guest time", format!("{:.1} s", summary.guest_seconds)),
            (
                "Stored; spilled",
                format!(
                    "{}; {}",
                    size(summary.stored_bytes_peak),
                    size(summary.spilled_bytes_peak)
                ),
            ),
            (
                "Compression",
                ratio.map_or("none".into(), |ratio| format!("{ratio:.1}:1")),
            ),
        ]);
    }
    rows
}

fn fidelity(summary: &Summary) -> Vec<(&'static str, String)> {
    let fidelity = &summary.fidelity;
    let or_unknown = |text: Option<String>| text.unwrap_or("unknown".into());
    vec![
        (
            "Reasons for doubt",
            if fidelity.marks.is_empty() {
                "none".into()
            } else {
                fidelity.marks.join("; ")
            },
        ),
        (
            "Time hidden",
            if fidelity.hiding {
                format!("{:.1} s", fidelity.hidden_seconds)
            } else {
                "none".into()
            },
        ),
        (
            "Slowdown",
            or_unknown(summary.slowdown().map(|slowdown| format!("{slowdown:.2}"))),
        ),
        (
            "Left by an exit",
            format!("{} cycles", fidelity.residue_cycles),
        ),
        (
            "Worst drift",
            format!("{} cycles", fidelity.max_drift_cycles),
        ),
        (
            "A sleep of 1 s",
            or_unknown(
                fidelity
                    .sleep_seconds
                    .map(|seconds| format!("{seconds:.4} s")),
            ),
        ),
        (
            "Clock source",
            or_unknown(fidelity.clock_source_after.clone()),
        ),
    ]
}

fn fields(object: &Value) -> Markup {
    let entries = object.as_object().into_iter().flatten();
    pairs(entries.map(|(name, value)| (name.as_str(), plain(value))))
}

fn pairs<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    html! { table { @for (name, value) in rows { tr { th { (name) } td { (value) } } } } }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
