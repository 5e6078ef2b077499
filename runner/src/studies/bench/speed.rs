//! How fast a guest runs: against real memory, which is the limit, and against stock Linux.

use anyhow::Result;
use formats::Size;
use formats::size::MIB;
use plotting::Run;

use super::row::{Cost, Figure, Row, Setting, fact, seconds_per_gib};
use crate::exp::exp00000::{Fill, Filler};
use crate::exp::exp00002::{Latency, Region};
use crate::spec::GuestArgs;

pub fn rows(setting: &Setting) -> Result<Vec<Row>> {
    let (small, larger) = (&setting.in_lab(Size::gib(2)), &setting.in_lab(Size::gib(4)));
    let small_pages = &small.with(|options| options.disable_thp = true);
    let fill = |gib, filler| small.fill(Size::gib(gib), 1, filler, None);
    let counter = Filler {
        counter: true,
        ..Filler::default()
    };
    let huge = larger.fill(Size::gib(512), 1, Filler::zeros(), Some(Size::gib(8)));
    Ok(vec![
        against_roomy("touch-roomy", small, Filler::zeros(), 2.5)?,
        against_roomy("memcached-roomy", small, Filler::memcached(), 1.5)?,
        Row {
            cost: Cost::Minutes,
            ..against_stock("touch-stock", small, &fill(12, Filler::zeros()), 3.0)?
        },
        against_stock("counter-stock", small, &fill(6, counter), 1.0)?,
        against_stock("4k-stock", small_pages, &fill(6, Filler::zeros()), 1.0)?,
        random_access(small)?,
        Row {
            repeats: false,
            ..against_stock("512g-stock", larger, &huge, 10.0)?
        },
    ])
}

fn against_roomy(name: &'static str, small: &Setting, filler: Filler, most: f64) -> Result<Row> {
    let roomy = small
        .in_lab(Size::gib(8))
        .with(|options| options.guest.roomy = true);
    let case =
        |setting: &Setting| setting.case(&setting.fill(Size::gib(6), 1, filler.clone(), None));
    Ok(Row {
        name,
        cost: Cost::Minutes,
        repeats: true,
        cases: vec![case(small)?, case(&roomy)?],
        figures: vec![
            Figure::new("MiB/s", |runs| Ok(1024.0 / seconds_per_gib(runs[0])?)),
            Figure::new("times slower than real memory", |runs| {
                Ok(seconds_per_gib(runs[0])? / seconds_per_gib(runs[1])?)
            })
            .at_most(most),
        ],
    })
}

fn against_stock(name: &'static str, setting: &Setting, fill: &Fill, least: f64) -> Result<Row> {
    let speed = [
        Figure::new("MiB/s", |runs| Ok(1024.0 / seconds_per_gib(runs[0])?)),
        Figure::new("times faster than stock", |runs| {
            Ok(seconds_per_gib(runs[1])? / seconds_per_gib(runs[0])?)
        })
        .at_least(least),
    ];
    let stock = setting.with(|options| options.stock = true);
    Ok(Row {
        name,
        cost: Cost::Large,
        repeats: true,
        cases: vec![setting.case(fill)?, stock.case(fill)?],
        figures: and_stored(speed),
    })
}

/// No time is hidden, so that the guest's cycles are wall time on both sides.
fn random_access(setting: &Setting) -> Result<Row> {
    let locality = Latency {
        n: 100_000,
        locality: true,
        guest: GuestArgs::new(setting.size(Size::gib(6)), 1),
        region: Region {
            size: Some(setting.size(Size::gib(5))),
            ..Region::default()
        },
        ..Latency::default()
    };
    let speed = [
        Figure::new("µs an access", |runs| micros_per_access(runs[0])),
        Figure::new("times faster than stock", |runs| {
            Ok(micros_per_access(runs[1])? / micros_per_access(runs[0])?)
        })
        .at_least(1.0),
    ];
    Ok(Row {
        name: "random-stock",
        cost: Cost::Large,
        repeats: true,
        cases: vec![
            setting
                .with(|options| options.guest.disable_tsc = true)
                .case(&locality)?,
            setting
                .with(|options| options.stock = true)
                .case(&locality)?,
        ],
        figures: and_stored(speed),
    })
}

fn and_stored(speed: [Figure; 2]) -> Vec<Figure> {
    let stored = [
        Figure::new("stored, MiB", |runs| stored_mib(runs[0])),
        Figure::new("stored by stock, MiB", |runs| stored_mib(runs[1])),
    ];
    speed.into_iter().chain(stored).collect()
}

fn micros_per_access(run: &Run) -> Result<f64> {
    Ok(fact(run, "nonlocal_mean_cycles")? * 1e3 / run.summary()?.tsc_khz as f64)
}

fn stored_mib(run: &Run) -> Result<f64> {
    Ok(run.summary()?.stored_bytes_peak as f64 / MIB as f64)
}
