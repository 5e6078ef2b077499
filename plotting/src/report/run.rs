//! A run's part of a report: its outcome, figures, fidelity and settings.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use formats::lines::CompactionLine;
use formats::summary::Summary;
use maud::{Markup, Render, html};
use serde_json::{Value, json};

use super::{badge, command, figure, or_why_not};
use crate::figures::monitors;
use crate::profile::{self, Stacks};
use crate::read::MARKED_RUN;
use crate::run::DataKind;
use crate::{Figure, Remarks, Run, Tail};

/// What `scale` records in order to find its own runs again.
const INTERNAL_SETTINGS: [&str; 2] = ["scale_bytes", "scale_template"];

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
    let label = run.label().or(run.text("app")).or(run.text("workload"));
    let mut attachments = Vec::new();
    for &(kind, extension, tail) in figures(run) {
        let drawn = kind.draw(&[run.input(label.unwrap_or_default(), extension)], tail);
        attachments.push(drawn.map(|(chart, remarks)| {
            warnings.extend(remarks.warnings);
            figure(&chart, "")
        }));
    }
    for name in monitors::names(run) {
        let mut remarks = Remarks::default();
        match monitors::draw(run, &name, &mut remarks).transpose() {
            Some(chart) => attachments.push(chart.and_then(|mut chart| {
                remarks.summary(&run.file(&name))?;
                chart.caveat = remarks.caveat();
                Ok(figure(&chart, &name))
            })),
            None => remarks.warn(format!(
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
            @if Stacks::has(run) { (or_why_not(profile::section(run))) }
            div.columns {
                @for attachment in attachments { (or_why_not(attachment)) }
            }
            @if let Some(summary) = &run.summary {
                div.columns {
                    div { h4 { "Outcome" } table { (overview(summary)) } }
                    @if summary.guest_bytes > 0 { div { h4 { "Fidelity" } table { (fidelity(summary)) } } }
                }
                details { summary { "What the workload did" } (fields(&json!(summary.workload))) }
                details { summary { "All measures of fidelity" } (fields(&json!(summary.fidelity))) }
            }
            details { summary { "Settings" } (fields(&json!(settings))) }
        }
    }
}

/// The figures that suit a run, each with the extension of its file.
fn figures(run: &Run) -> &'static [(Figure, &'static str, Tail)] {
    const LATENCIES: &str = CompactionLine::LATENCY_EXTENSION;
    match run.data_kind() {
        DataKind::Insertions => &[
            (Figure::MemcachedTimePerOp, "out", Tail::Linear),
            (Figure::MemcachedCdf, "out", Tail::Linear),
        ],
        DataKind::Touch => &[
            (Figure::TouchCdf, "out", Tail::CloseToOne),
            (Figure::TouchTimeElapsed, "out", Tail::Linear),
        ],
        DataKind::TimeLoop => &[(Figure::DerivCyclesCdf, "out", Tail::CloseToOne)],
        DataKind::Locality => &[(Figure::DerivCyclesCdf, "params", Tail::Linear)],
        DataKind::Compaction => &[(Figure::CyclesCdf, LATENCIES, Tail::CloseToOne)],
        DataKind::Fragmentation => &[(Figure::Buddyinfo, "out", Tail::Linear)],
        DataKind::MemInit | DataKind::Reclaim | DataKind::Other => &[],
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

fn overview(summary: &Summary) -> Markup {
    let (machine, ratio) = (&summary.machine, summary.compression_ratio);
    let [stored, spilled] = [summary.stored_bytes_peak, summary.spilled_bytes_peak].map(ByteSize);
    html! {
        (row("Host", format!("{}, Linux {}", ByteSize(summary.host_bytes), machine.host_kernel)))
        (row("Clock", format!("{}, {} kHz", plain(&json!(summary.clock)), summary.tsc_khz)))
        (row("Wall time", format!("{:.1} s", summary.wall_seconds)))
        @if summary.guest_bytes > 0 {
            (row("Guest", format!("{}, Linux {}", ByteSize(summary.guest_bytes), machine.guest_kernel)))
            (row("Guest time", format!("{:.1} s", summary.guest_seconds)))
            (row("Stored; spilled", format!("{stored}; {spilled}")))
            (row("Compression", ratio.map_or("none".into(), |ratio| format!("{ratio:.1}:1"))))
        }
    }
}

fn fidelity(summary: &Summary) -> Markup {
    let fidelity = &summary.fidelity;
    let marks = (!fidelity.marks.is_empty()).then(|| fidelity.marks.join("; "));
    let hidden = (fidelity.hiding).then(|| format!("{:.1} s", fidelity.hidden_seconds));
    let slowdown = summary.slowdown().map(|slowdown| format!("{slowdown:.2}"));
    let sleep = (fidelity.sleep_seconds).map(|seconds| format!("{seconds:.4} s"));
    html! {
        (row("Reasons for doubt", marks.as_deref().unwrap_or("none")))
        (row("Time hidden", hidden.as_deref().unwrap_or("none")))
        (row("Slowdown", slowdown.as_deref().unwrap_or("unknown")))
        (row("Left by an exit", format!("{} cycles", fidelity.residue_cycles)))
        (row("Worst drift", format!("{} cycles", fidelity.max_drift_cycles)))
        (row("Uncertain time", format!("{:.1}%", fidelity.uncertain_share * 100.0)))
        (row("A sleep of 1 s", sleep.as_deref().unwrap_or("unknown")))
        (row("Clock source", fidelity.clock_source_after.as_deref().unwrap_or("unknown")))
    }
}

fn fields(object: &Value) -> Markup {
    let entries = object.as_object().into_iter().flatten();
    html! { table { @for (name, value) in entries { (row(name, plain(value))) } } }
}

fn row(name: &str, value: impl Render) -> Markup {
    html! { tr { th { (name) } td { (value) } } }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
