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
    let speed = [
        Figure::new("MiB/s", |runs| Ok(1024.0 / seconds_per_gib(runs[0])?)),
        Figure::new("times faster than stock", |runs| {
            Ok(seconds_per_gib(runs[1])? / seconds_per_gib(runs[0])?)
        })
        .at_least(least),
    ];
    Row {
        name,
        cost,
        repeats: true,
        cases: vec![
            Case::new(lab_gib, line),
            Case::new(lab_gib, format!("{line} --stock")),
        ],
        figures: and_stored(speed),
    }
}

/// Hiding is off, so that the guest's cycles are wall time on both sides.
fn random_access() -> Row {
    let case = |flag| Case::new(2, format!("exp00002 100000 -l -v 6G -s 5G {flag}"));
    let speed = [
        Figure::new("µs an access", |runs| micros_per_access(runs[0])),
        Figure::new("times faster than stock", |runs| {
            Ok(micros_per_access(runs[1])? / micros_per_access(runs[0])?)
        })
        .at_least(1.0),
    ];
    Row {
        name: "random-stock",
        cost: Cost::Large,
        repeats: true,
        cases: vec![case("--disable_tsc"), case("--stock")],
        figures: and_stored(speed),
    }
}

fn and_stored(speed: [Figure; 2]) -> Vec<Figure> {
    let stored = [
        Figure::new("stored, MiB", |runs| Ok(stored_mib(runs[0]))),
        Figure::new("stored by stock, MiB", |runs| Ok(stored_mib(runs[1]))),
    ];
    speed.into_iter().chain(stored).collect()
}

fn micros_per_access(run: &Completed) -> Result<f64> {
    Ok(fact(run, "nonlocal_mean_cycles")? * 1e3 / run.summary.tsc_khz as f64)
}

fn stored_mib(run: &Completed) -> f64 {
    run.summary.stored_bytes_peak as f64 / MIB as f64
}
