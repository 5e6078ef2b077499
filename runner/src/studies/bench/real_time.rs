//! Several vCPUs: how far their clocks part, and what it costs to keep them together.

use std::time::Duration;

use anyhow::Result;
use formats::Size;
use plotting::Run;

use super::row::Bound::AtMost;
use super::row::*;
use crate::exp::Experiment;
use crate::exp::clock_check::ClockCheck;
use crate::exp::exp00000::Filling;
use crate::exp::run::Run as Command;

const GUEST: Size = Size::gib(4);
const TERABYTE: Size = Size::gib(1024);

pub fn rows(setting: &Setting) -> Result<Vec<Benchmark>> {
    let (small, larger) = (&setting.in_lab(Size::gib(1)), &setting.in_lab(Size::gib(2)));
    let mut two_cores = larger.clone();
    two_cores.lab.cores = 2;
    let fill = |cores| small.fill(GUEST, cores, Filling::Memcached, Some(1));
    let terabyte = larger.fill(TERABYTE, 8, Filling::Zeros, Some(2));
    let rows = [
        drift("drift-2", small, 2)?,
        drift("drift-8", small, 8)?,
        drift("drift-32", small, 32)?,
        independent("turns-8", larger, 1.3)?,
        independent("parallel-8", &two_cores, 0.7)?,
        boot(larger)?,
        Benchmark::new("slowdown-1", &[&small.case(&fill(1))?])
            .measure("wall / guest time", of(0, slowdown)),
        cost(twins("slowdown-2", small, &fill(2))?),
        cost(twins("slowdown-4", small, &fill(4))?),
        cost(twins("slowdown-8", small, &fill(8))?),
        unmarked(Benchmark::new("1t-8", &[&larger.case(&terabyte)?])),
    ];
    Ok(rows.map(Benchmark::large).into())
}

/// With the vCPUs kept together, then without.
fn twins(name: &str, setting: &Setting, run: &impl Experiment) -> Result<Benchmark> {
    let apart = setting.with(|options| options.guest.no_multicore_offsetting = true);
    let cases = [&setting.case(run)?, &apart.case(run)?];
    Ok(Benchmark::new(name, &cases).with_controls(1..2))
}

fn drift(name: &str, setting: &Setting, cores: u32) -> Result<Benchmark> {
    let check = ClockCheck {
        guest: setting.guest(GUEST, cores),
        faults: false,
        drift: Some(Duration::from_millis(250)),
        share: Vec::new(),
        size: None,
    };
    // The lead has no target, since an emulated host's timer can be late by more than the limit.
    Ok(twins(name, setting, &check)?
        .measure("worst lead / limit", lead(0))
        .measure("  not kept together", lead(1))
        .measure("steps back", of(0, |run| fact(run, "backward_steps")))
        .target(AtMost(0.0)))
}

/// Eight processes that only compute, on eight vCPUs and on one.
fn independent(name: &str, setting: &Setting, target: f64) -> Result<Benchmark> {
    // At some random addresses an emulator runs a process at half speed, and it would end alone.
    const SCRIPT: &str = "for _ in 1 2 3 4 5 6 7 8; do
        setarch --addr-no-randomize awk 'BEGIN { for (i = 0; i < 8e6; i++); }' & done; wait";

    let [one, eight] = [1, 8].map(|cores| {
        let guest = setting.guest(GUEST, cores);
        setting.case(&Command::new(guest, &["sh", "-c", SCRIPT]))
    });
    Ok(Benchmark::new(name, &[&one?, &eight?])
        .repeated()
        .measure("wall time, over one vCPU", ratio(1, 0, wall_time))
        .target(AtMost(target))
        .measure("% of the run that is uncertain", of(1, uncertain_percent)))
}

fn boot(setting: &Setting) -> Result<Benchmark> {
    let [one, many] = [1, 64]
        .map(|cores| setting.case(&Command::new(setting.guest(TERABYTE, cores), &["nproc"])));
    Ok(Benchmark::new("1t-64", &[&one?, &many?])
        .measure("seconds to boot", of(1, start_seconds))
        .measure("  over one vCPU", ratio(1, 0, start_seconds))
        .target(AtMost(3.0)))
}

fn wall_time(run: &Run) -> Result<f64> {
    Ok(run.summary()?.wall_seconds)
}

fn cost(twins: Benchmark) -> Benchmark {
    twins
        .measure("wall / guest time", of(0, slowdown))
        .measure("  not kept together", of(1, slowdown))
        .measure("wall time, together / not", ratio(0, 1, wall_time))
}

fn unmarked(row: Benchmark) -> Benchmark {
    let marks: Number = |run| Ok(run.summary()?.fidelity.marks.len() as f64);
    row.measure("marks against the clock", of(0, marks))
        .target(AtMost(0.0))
}

/// Only the first run has a limit.
fn lead(run: usize) -> Formula {
    Box::new(move |runs| {
        let limit = runs[0].summary()?.fidelity.drift_limit_cycles;
        Ok(fact(runs[run], "worst_lead_cycles")? / limit as f64)
    })
}
