//! How fast a guest runs: against real memory, which is the limit, and against stock Linux.

use anyhow::Result;
use formats::size::MIB;

use super::row::{Case, Cost, Figure, Row, fact, seconds_per_gib};
use crate::harness::Completed;

pub fn rows() -> Vec<Row> {
    vec![
        against_roomy("touch-roomy", "exp00000 6G 1 -z", 2.5),
        against_roomy("memcached-roomy", "exp00000 6G 1 -m", 1.5),
        against_stock("touch-stock", Cost::Minutes, 2, "exp00000 12G 1 -z", 3.0),
        against_stock("counter-stock", Cost::Large, 2, "exp00000 6G 1 -c", 1.0),
        against_stock(
            "4k-stock",
            Cost::Large,
            2,
            "exp00000 6G 1 -z --disable_thp",
            1.0,
        ),
        random_access(),
        Row {
            repeats: false,
            ..against_stock(
                "512g-stock",
                Cost::Large,
                4,
                "exp00000 512G 1 -z -s 8G",
                10.0,
            )
        },
    ]
}

fn against_roomy(name: &'static str, line: &str, most: f64) -> Row {
    Row {
        name,
        cost: Cost::Minutes,
        repeats: true,
        cases: vec![Case::new(2, line), Case::new(8, format!("{line} --roomy"))],
        figures: vec![
            Figure::new("MiB/s", |runs| Ok(1024.0 / seconds_per_gib(runs[0])?)),
            Figure::new("times slower than real memory", |runs| {
                Ok(seconds_per_gib(runs[0])? / seconds_per_gib(runs[1])?)
            })
            .at_most(most),
        ],
    }
}

fn against_stock(name: &'static str, cost: Cost, lab_gib: u64, line: &str, least: f64) -> Row {
    Row {
        name,
        cost,
        repeats: true,
        cases: vec![
            Case::new(lab_gib, line),
            Case::new(lab_gib, format!("{line} --stock")),
        ],
        figures: vec![
            Figure::new("MiB/s", |runs| Ok(1024.0 / seconds_per_gib(runs[0])?)),
            Figure::new("times faster than stock", |runs| {
                Ok(seconds_per_gib(runs[1])? / seconds_per_gib(runs[0])?)
            })
            .at_least(least),
            Figure::new("stored, MiB", |runs| Ok(stored_mib(runs[0]))),
            Figure::new("stored by stock, MiB", |runs| Ok(stored_mib(runs[1]))),
        ],
    }
}

/// Hiding is off, so that the guest's cycles are wall time on both sides.
fn random_access() -> Row {
    const LINE: &str = "exp00002 100000 -l -v 6G -s 5G";
    let mut row = against_stock("random-stock", Cost::Large, 2, LINE, 1.0);
    row.cases[0].line += " --disable_tsc";
    row.figures[0] = Figure::new("µs an access", |runs| micros_per_access(runs[0]));
    row.figures[1].value = |runs| Ok(micros_per_access(runs[1])? / micros_per_access(runs[0])?);
    row
}

fn micros_per_access(run: &Completed) -> Result<f64> {
    Ok(fact(run, "nonlocal_mean_cycles")? * 1e3 / run.summary.tsc_khz as f64)
}

fn stored_mib(run: &Completed) -> f64 {
    run.summary.stored_bytes_peak as f64 / MIB as f64
}
