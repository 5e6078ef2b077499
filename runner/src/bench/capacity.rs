//! How large a guest fits, and what it costs the host.

use anyhow::{Context, Result};
use formats::size::{GIB, MIB, TIB};

use super::row::{Case, Cost, Figure, Row, fact, filled_gib, seconds_per_gib};
use crate::harness::Completed;

/// The paper's Table 2, for memcached.
const PAPER_RATIO: f64 = 215.0;
const MOST_MIB_PER_TIB: f64 = 512.0;
const MOST_GROWTH: f64 = 1.25;

pub fn rows() -> Vec<Row> {
    let mut narrow = Case::new(4, "exp00000 1T 1 -z -s 2G");
    narrow.lab.phys_bits = 39;

    vec![
        huge("1t", Cost::Minutes, Case::new(2, "exp00000 1T 1 -z -s 16G")),
        growth(),
        huge("1t-touched", Cost::Large, Case::new(2, "exp00000 1T 1 -z")),
        huge("4t", Cost::Large, Case::new(4, "exp00000 4T 1 -z -s 8G")),
        huge("9t", Cost::Large, Case::new(8, "exp00000 9T 1 -z -s 8G")),
        once(
            "1t-narrow",
            Cost::Large,
            narrow,
            vec![
                Figure::new("guest / host", overcommitment),
                Figure::new("stored, MiB per TiB", mib_per_tib),
            ],
        ),
        once(
            "memcached",
            Cost::Large,
            Case::new(2, "exp00000 256G 1 -m"),
            vec![
                Figure::new("items held", |runs| fact(runs[0], "items_in_server")),
                Figure::new("stored, MiB per TiB", mib_per_tib),
                Figure::new("compression ratio", compression).at_least(PAPER_RATIO),
            ],
        ),
    ]
}

fn once(name: &'static str, cost: Cost, case: Case, figures: Vec<Figure>) -> Row {
    Row {
        name,
        cost,
        repeats: false,
        cases: vec![case],
        figures,
    }
}

fn huge(name: &'static str, cost: Cost, case: Case) -> Row {
    once(
        name,
        cost,
        case,
        vec![
            Figure::new("guest / host", overcommitment),
            Figure::new("its MemTotal, GiB", |runs| {
                Ok(runs[0].summary.machine.usable_bytes as f64 / GIB as f64)
            }),
            Figure::new("touched, GiB", |runs| filled_gib(runs[0])),
            Figure::new("stored, MiB per TiB", mib_per_tib).at_most(MOST_MIB_PER_TIB),
            Figure::new("the same by /proc/meminfo", |runs| {
                Ok(per_tib(runs[0], runs[0].summary.stored.meminfo_bytes))
            }),
            Figure::new("spilled, bytes", |runs| {
                Ok(runs[0].summary.spilled_bytes_peak as f64)
            })
            .at_most(0.0),
        ],
    )
}

fn growth() -> Row {
    Row {
        name: "growth",
        cost: Cost::Minutes,
        repeats: true,
        cases: vec![
            Case::new(2, "exp00000 10G 1 -z"),
            Case::new(2, "exp00000 100G 1 -z"),
        ],
        figures: vec![
            Figure::new("time per GiB, 10x / 1x", |runs| {
                Ok(seconds_per_gib(runs[1])? / seconds_per_gib(runs[0])?)
            })
            .at_most(MOST_GROWTH),
            Figure::new("stored per GiB, 10x / 1x", |runs| {
                Ok(mib_per_tib(&runs[1..])? / mib_per_tib(runs)?)
            })
            .at_most(MOST_GROWTH),
        ],
    }
}

fn overcommitment(runs: &[&Completed]) -> Result<f64> {
    Ok(runs[0].summary.guest_bytes as f64 / runs[0].summary.host_bytes as f64)
}

fn mib_per_tib(runs: &[&Completed]) -> Result<f64> {
    Ok(per_tib(runs[0], runs[0].summary.stored_bytes_peak))
}

fn per_tib(run: &Completed, bytes: u64) -> f64 {
    (bytes as f64 / MIB as f64) / (run.summary.guest_bytes as f64 / TIB as f64)
}

fn compression(runs: &[&Completed]) -> Result<f64> {
    (runs[0].summary.compression_ratio).context("nothing was compressed")
}
