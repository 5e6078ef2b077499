//! How large a guest fits, and what it costs the host.

use anyhow::{Context, Result};
use formats::Size;
use formats::size::{GIB, MIB, TIB};
use plotting::Run;

use super::row::{Case, Cost, Figure, Row, Setting, fact, filled_gib, seconds_per_gib};
use crate::exp::exp00000::Filler;

/// The paper's Table 2, for memcached.
const PAPER_RATIO: f64 = 215.0;
const MOST_MIB_PER_TIB: f64 = 512.0;
const MOST_GROWTH: f64 = 1.25;

pub fn rows(setting: &Setting) -> Result<Vec<Row>> {
    let fill = |lab_gib, guest_gib, filler, gib: Option<u64>| {
        let setting = setting.in_lab(Size::gib(lab_gib));
        setting.case(&setting.fill(Size::gib(guest_gib), 1, filler, gib.map(Size::gib)))
    };
    let touch = |lab_gib, guest_gib, gib| fill(lab_gib, guest_gib, Filler::zeros(), gib);
    let mut narrow = touch(4, 1024, Some(2))?;
    narrow.lab.phys_bits = 39;

    Ok(vec![
        huge("1t", Cost::Minutes, touch(2, 1024, Some(16))?),
        growth([touch(2, 10, None)?, touch(2, 100, None)?]),
        huge("1t-touched", Cost::Large, touch(2, 1024, None)?),
        huge("4t", Cost::Large, touch(4, 4 * 1024, Some(8))?),
        huge("9t", Cost::Large, touch(8, 9 * 1024, Some(8))?),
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
            fill(2, 256, Filler::memcached(), None)?,
            vec![
                Figure::new("items held", |runs| fact(runs[0], "items_in_server")),
                Figure::new("stored, MiB per TiB", mib_per_tib),
                Figure::new("compression ratio", compression).at_least(PAPER_RATIO),
            ],
        ),
    ])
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
                Ok(runs[0].summary()?.machine.usable_bytes as f64 / GIB as f64)
            }),
            Figure::new("touched, GiB", |runs| filled_gib(runs[0])),
            Figure::new("stored, MiB per TiB", mib_per_tib).at_most(MOST_MIB_PER_TIB),
            Figure::new("the same by /proc/meminfo", |runs| {
                per_tib(runs[0], runs[0].summary()?.stored.meminfo_bytes)
            }),
            Figure::new("spilled, bytes", |runs| {
                Ok(runs[0].summary()?.spilled_bytes_peak as f64)
            })
            .at_most(0.0),
        ],
    )
}

fn growth(cases: [Case; 2]) -> Row {
    Row {
        name: "growth",
        cost: Cost::Minutes,
        repeats: true,
        cases: cases.into(),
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

fn overcommitment(runs: &[&Run]) -> Result<f64> {
    Ok(runs[0].summary()?.guest_bytes as f64 / runs[0].summary()?.host_bytes as f64)
}

fn mib_per_tib(runs: &[&Run]) -> Result<f64> {
    per_tib(runs[0], runs[0].summary()?.stored_bytes_peak)
}

fn per_tib(run: &Run, bytes: u64) -> Result<f64> {
    Ok((bytes as f64 / MIB as f64) / (run.summary()?.guest_bytes as f64 / TIB as f64))
}

fn compression(runs: &[&Run]) -> Result<f64> {
    (runs[0].summary()?.compression_ratio).context("nothing was compressed")
}
