//! One page, with nothing to fetch and nothing to run, about any number of runs.

mod command;
mod run;

use anyhow::Result;
use clap::ValueEnum;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::figures::{overhead, with_caveats};
use crate::findings::{Finding, Judgement};
use crate::run::Named;
use crate::{Cell, Chart, Remarks, Run, Table, Tabulation};

pub(crate) enum Attachment {
    Chart { svg: String, caption: String },
    Table(Table),
}

impl Attachment {
    pub(crate) fn chart(chart: Chart, caption: &str) -> Result<Self> {
        Ok(Self::Chart {
            svg: chart.inline_svg()?,
            caption: caption.into(),
        })
    }

    fn html(&self) -> Markup {
        html! {
            @match self {
                Self::Chart { svg, caption } => figure {
                    @if !caption.is_empty() { figcaption { (caption) } }
                    (PreEscaped(svg))
                },
                Self::Table(table) => div.wide {
                    table {
                        tr {
                            @for (column, heading) in table.headings.iter().enumerate() {
                                @let numeric = table.rows.iter().any(|row| matches!(row[column], Cell::Number(..)));
                                th.number[numeric] { (heading) }
                            }
                        }
                        @for row in &table.rows {
                            tr { @for cell in row { td.number[matches!(cell, Cell::Number(..))] { (cell) } } }
                        }
                    }
                    @if let Some(caveat) = &table.caveat { p.note { "Note: " (caveat) } }
                },
            }
        }
    }
}

pub struct Report<'a> {
    pub title: &'a str,
    /// With no findings, the runs are compared in whatever tables they fit.
    pub findings: &'a [(&'a Finding, Judgement)],
    pub runs: &'a [Run],
}

impl Report<'_> {
    /// A run whose data cannot be drawn says so in its place.
    pub fn html(&self) -> String {
        let marked = self
            .runs
            .iter()
            .filter(|run| !run.marks().is_empty())
            .count();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (self.title) }
                    @for caveat in run::clock_caveats(self.runs) {
                        p.warning { (caveat) "." }
                    }
                    @if marked > 0 {
                        p.warning { "Marked runs: " (marked) " of " (self.runs.len()) ". Each lists the reasons to doubt its timings." }
                    }
                    @if self.findings.is_empty() { (self.comparisons()) } @else { (self.verdicts()) }
                    h2 { "Runs" }
                    @if self.runs.len() > 1 { (run::index(self.runs)) }
                    @for (number, run) in self.runs.iter().enumerate() { (run::section(number, run)) }
                }
            }
        };
        page.into_string()
    }

    fn verdicts(&self) -> Markup {
        html! {
            table {
                @for (finding, judgement) in self.findings {
                    tr {
                        td { a href={ "#" (finding.id) } { (finding.title) } }
                        td { (badge(judgement.holds, judgement.verdict())) }
                    }
                }
            }
            h2 { "Findings" }
            @for (finding, judgement) in self.findings {
                section id=(finding.id) {
                    h3 { (finding.title) " " (badge(judgement.holds, judgement.verdict())) }
                    p.note { "It holds if " (finding.rule) "." }
                    div.columns {
                        div { h4 { "The paper" } p { (finding.paper) } }
                        div { h4 { "These runs" } p { (judgement.ours) } }
                        @for attachment in &judgement.attachments { (attachment.html()) }
                    }
                }
            }
        }
    }

    fn comparisons(&self) -> Markup {
        let those = |wanted: &dyn Fn(&Run) -> bool| {
            let whole = self
                .runs
                .iter()
                .filter(|run| run.has_completed() != Some(false));
            let optional = |run| Named {
                is_optional: true,
                ..Named::of(run)
            };
            whole
                .filter(|run| wanted(run))
                .map(optional)
                .collect::<Vec<_>>()
        };
        let mut parts = Vec::new();
        for &table in Tabulation::value_variants() {
            let runs = those(&|run| table.takes(run));
            if !runs.is_empty() {
                let title = match table {
                    Tabulation::Table2 => "Compression, beside the paper's Table 2",
                    Tabulation::Table3 => "Reclaim, as in Table 3",
                    Tabulation::Table4 => "Initialising struct pages, as in Table 4",
                };
                let mut remarks = Remarks::default();
                let table = table.make(&runs, &mut remarks).map(Attachment::Table);
                parts.push((title, table, remarks.warnings));
            }
        }
        let runs = those(&overhead::is_wanted);
        if runs
            .windows(2)
            .any(|pair| pair[0].run.cores() != pair[1].run.cores())
        {
            let drawn = with_caveats(|remarks| overhead::draw(&runs, remarks));
            let (chart, warnings) = match drawn {
                Ok((chart, remarks)) => (Attachment::chart(chart, ""), remarks.warnings),
                Err(error) => (Err(error), Vec::new()),
            };
            parts.push(("Overhead, as in Figure 5", chart, warnings));
        }
        html! {
            @for (title, attachment, warnings) in parts {
                h2 { (title) }
                @for warning in warnings { p.warning { (warning) } }
                div.columns { (or_why_not(attachment)) }
            }
        }
    }
}

fn or_why_not(attachment: Result<Attachment>) -> Markup {
    attachment.map_or_else(
        |error| html! { p.warning { (format!("{error:#}")) } },
        |attachment| attachment.html(),
    )
}

fn badge(good: Option<bool>, text: &str) -> Markup {
    let class = good.map_or("unknown", |good| if good { "good" } else { "bad" });
    html! { span class=(class) { (text) } }
}
