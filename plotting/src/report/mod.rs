//! One page, with nothing to fetch and nothing to run, about any number of runs.

mod command;
mod run;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::findings::{Finding, Judgement};
use crate::run::NamedRun;
use crate::sweeps::overhead;
use crate::{Cell, Chart, Remarks, Run, Table, Tabulation};

pub(crate) fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}

pub(crate) fn figure(chart: &Chart, caption: &str) -> Markup {
    html! {
        figure {
            @if !caption.is_empty() { figcaption { (caption) } }
            (PreEscaped(chart.inline_svg()))
        }
    }
}

pub(crate) fn table(table: &Table) -> Markup {
    let is_number = |cell: &Cell| matches!(cell, Cell::Number(..));
    html! {
        div.wide {
            table {
                tr {
                    @for (column, heading) in table.headings.iter().enumerate() {
                        th.number[table.rows.iter().any(|row| is_number(&row[column]))] { (heading) }
                    }
                }
                @for row in &table.rows {
                    tr { @for cell in row { td.number[is_number(cell)] { (cell) } } }
                }
            }
            @if let Some(caveat) = &table.caveat { p.note { "Note: " (caveat) } }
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
        let marked = self.runs.iter().filter(|run| !run.marks().is_empty());
        let (marked, summaries) = (marked.count(), self.runs.iter().flat_map(|it| &it.summary));
        let body = html! {
            @for caveat in summaries.filter_map(|summary| summary.clock.caveat()).sorted().dedup() {
                p.warning { (caveat) "." }
            }
            @if marked > 0 {
                p.warning { "Marked runs: " (marked) " of " (self.runs.len()) ". Each lists the reasons to doubt its timings." }
            }
            @if self.findings.is_empty() { (self.comparisons()) } @else { (self.verdicts()) }
            h2 { "Runs" }
            @if self.runs.len() > 1 { (run::index(self.runs)) }
            @for (number, run) in self.runs.iter().enumerate() { (run::section(number, run)) }
        };
        page(self.title, body)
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
                    p { "The paper: " (finding.paper) }
                    p.note { "It holds if " (finding.rule) "." }
                    (table(&judgement.merits()))
                    @for remark in &judgement.remarks { p.warning { (remark) } }
                    div.columns { @for attachment in &judgement.attachments { (attachment) } }
                }
            }
        }
    }

    fn comparisons(&self) -> Markup {
        let those = |wanted: &dyn Fn(&Run) -> bool| {
            let completed = NamedRun::completed(self.runs).into_iter();
            completed.filter(|named| wanted(&named.run)).collect_vec()
        };
        html! {
            @for &kind in Tabulation::value_variants() {
                @let runs = those(&|run| kind.takes(run));
                @if !runs.is_empty() {
                    (comparison(kind.title(), |remarks| Ok(table(&kind.make(&runs, remarks)?))))
                }
            }
            @let runs = those(&overhead::is_wanted);
            @if !runs.iter().map(|named| named.run.cores()).all_equal() {
                (comparison("Overhead, as in Figure 5", |remarks| Ok(figure(&overhead::draw(&runs, remarks)?, ""))))
            }
        }
    }
}

fn comparison(title: &str, make: impl FnOnce(&mut Remarks) -> Result<Markup>) -> Markup {
    let mut remarks = Remarks::default();
    let made = make(&mut remarks);
    html! {
        h2 { (title) }
        @for warning in remarks.warnings { p.warning { (warning) } }
        div.columns { (or_why_not(made)) }
    }
}

fn or_why_not(made: Result<Markup>) -> Markup {
    made.unwrap_or_else(|error| html! { p.warning { (format!("{error:#}")) } })
}

fn badge(good: Option<bool>, text: &str) -> Markup {
    let class = good.map_or("unknown", |good| if good { "good" } else { "bad" });
    html! { span class=(class) { (text) } }
}
