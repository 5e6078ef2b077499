//! Several vCPUs: how far their clocks part, and what it costs to keep them together.

use std::time::Duration;

use anyhow::{Context, Result};
use formats::Size;
use plotting::Run;

use crate::exp::Experiment;
use crate::exp::clock_check::ClockCheck;
use crate::exp::exp00000::{Fill, Filler};
use crate::spec::GuestArgs;
use crate::studies::bench::row::{Case, Cost, Figure, Row, Setting, fact};

const GUEST: Size = Size::gib(4);

pub fn rows(setting: &Setting) -> Result<Vec<Row>> {
    let (small, larger) = (&setting.in_lab(Size::gib(1)), setting.in_lab(Size::gib(2)));
    let terabyte = larger.fill(Size::gib(1024), 8, Filler::zeros(), Some(Size::gib(2)));
    Ok(vec![
        drift("drift-2", small, 2)?,
        drift("drift-8", small, 8)?,
        drift("drift-32", small, 32)?,
        row(
            "slowdown-1",
            vec![small.case(&fill(small, 1))?],
            vec![Figure::new("wall / guest time", |runs| slowdown(runs[0]))],
        ),
        cost("slowdown-2", small, 2)?,
        cost("slowdown-4", small, 4)?,
        cost("slowdown-8", small, 8)?,
        row(
            "1t-8",
            vec![larger.case(&terabyte)?],
            vec![Figure::new("marks against the clock", |runs| marks(runs[0])).at_most(0.0)],
        ),
    ])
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
fn twins(setting: &Setting, experiment: &impl Experiment) -> Result<Vec<Case>> {
    let apart = setting.with(|options| options.guest.no_multicore_offsetting = true);
    Ok(vec![setting.case(experiment)?, apart.case(experiment)?])
}

fn drift(name: &'static str, setting: &Setting, cores: u32) -> Result<Row> {
    let figures = vec![
        Figure::new("worst lead / limit", |runs| lead(runs[0], runs[0])).at_most(1.0),
        Figure::new("  not kept together", |runs| lead(runs[1], runs[0])),
        Figure::new("steps back", |runs| fact(runs[0], "backward_steps")).at_most(0.0),
        Figure::new("marks against the clock", |runs| marks(runs[0])).at_most(0.0),
    ];
    let check = ClockCheck {
        guest: GuestArgs::new(setting.size(GUEST), cores),
        faults: false,
        drift: Some(Duration::from_millis(250)),
        size: None,
    };
    Ok(row(name, twins(setting, &check)?, figures))
}

fn cost(name: &'static str, setting: &Setting, cores: u32) -> Result<Row> {
    let figures = vec![
        Figure::new("wall / guest time", |runs| slowdown(runs[0])),
        Figure::new("  not kept together", |runs| slowdown(runs[1])),
        Figure::new("wall time, together / not", |runs| {
            Ok(runs[0].summary()?.wall_seconds / runs[1].summary()?.wall_seconds)
        }),
    ];
    Ok(row(name, twins(setting, &fill(setting, cores))?, figures))
}

fn fill(setting: &Setting, cores: u32) -> Fill {
    setting.fill(GUEST, cores, Filler::memcached(), Some(Size::gib(1)))
}

fn lead(run: &Run, limited: &Run) -> Result<f64> {
    let limit = limited.summary()?.fidelity.drift_limit_cycles;
    Ok(fact(run, "worst_lead_cycles")? / limit as f64)
}

fn slowdown(run: &Run) -> Result<f64> {
    (run.summary()?.slowdown()).context("the guest's clock did not run")
}

fn marks(run: &Run) -> Result<f64> {
    Ok(run.summary()?.fidelity.marks.len() as f64)
}
