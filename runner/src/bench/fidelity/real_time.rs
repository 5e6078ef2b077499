//! Several vCPUs: how far their clocks part, and what it costs to keep them together.

use anyhow::{Context, Result};

use crate::bench::row::{Case, Cost, Figure, Row, fact};
use crate::harness::Completed;

pub fn rows() -> Vec<Row> {
    vec![
        drift("drift-2", 2),
        drift("drift-8", 8),
        drift("drift-32", 32),
        row(
            "slowdown-1",
            vec![Case::new(1, fill(1))],
            vec![Figure::new("wall / guest time", |runs| slowdown(runs[0]))],
        ),
        cost("slowdown-2", 2),
        cost("slowdown-4", 4),
        cost("slowdown-8", 8),
        row(
            "1t-8",
            vec![Case::new(2, "exp00000 1T 8 -z -s 2G")],
            vec![Figure::new("marks against the clock", |runs| marks(runs[0])).at_most(0.0)],
        ),
    ]
}

fn row(name: &'static str, cases: Vec<Case>, figures: Vec<Figure>) -> Row {
    Row {
        name,
        cost: Cost::Large,
        repeats: false,
        cases,
        figures,
    }
}

/// With the vCPUs kept together, then without.
fn twins(line: String) -> Vec<Case> {
    let apart = format!("{line} --no_multicore_offsetting");
    vec![Case::new(1, line), Case::new(1, apart)]
}

fn drift(name: &'static str, cores: u32) -> Row {
    let figures = vec![
        Figure::new("worst lead / limit", |runs| lead(runs[0], runs[0])).at_most(1.0),
        Figure::new("  not kept together", |runs| lead(runs[1], runs[0])),
        Figure::new("steps back", |runs| fact(runs[0], "backward_steps")).at_most(0.0),
        Figure::new("marks against the clock", |runs| marks(runs[0])).at_most(0.0),
    ];
    row(
        name,
        twins(format!("clock_check 4G {cores} --drift 250ms")),
        figures,
    )
}

fn cost(name: &'static str, cores: u32) -> Row {
    let figures = vec![
        Figure::new("wall / guest time", |runs| slowdown(runs[0])),
        Figure::new("  not kept together", |runs| slowdown(runs[1])),
        Figure::new("wall time, together / not", |runs| {
            Ok(runs[0].summary.wall_seconds / runs[1].summary.wall_seconds)
        }),
    ];
    row(name, twins(fill(cores)), figures)
}

fn fill(cores: u32) -> String {
    format!("exp00000 4G {cores} -m -s 1G")
}

fn lead(run: &Completed, limited: &Completed) -> Result<f64> {
    let limit = limited.summary.fidelity.drift_limit_cycles;
    Ok(fact(run, "worst_lead_cycles")? / limit as f64)
}

fn slowdown(run: &Completed) -> Result<f64> {
    (run.summary.slowdown()).context("the guest's clock did not run")
}

fn marks(run: &Completed) -> Result<f64> {
    Ok(run.summary.fidelity.marks.len() as f64)
}
