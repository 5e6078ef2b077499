//! How large a guest fits, and what it costs the host.

use anyhow::{Context, Result};
use formats::Size;
use formats::size::{GIB, MIB, TIB};
use plotting::Run;

use super::row::Bound::{AtLeast, AtMost};
use super::row::*;
use crate::exp::exp00000::Filling;

/// The paper's Table 2, for memcached.
const PAPER_RATIO: f64 = 215.0;
const MOST_MIB_PER_TIB: f64 = 512.0;
const MOST_GROWTH: f64 = 1.25;

pub fn rows(setting: &Setting) -> Result<Vec<Benchmark>> {
    let fill = |lab_gib, guest_gib, filling, gib| {
        let setting = setting.in_lab(Size::gib(lab_gib));
        setting.case(&setting.fill(Size::gib(guest_gib), 1, filling, gib))
    };
    let touch = |lab_gib, guest_gib, gib| fill(lab_gib, guest_gib, Filling::Zeros, gib);
    let mut narrow = touch(4, 1024, Some(2))?;
    narrow.lab.phys_bits = 39;

    Ok(vec![
        huge("1t", touch(2, 1024, Some(16))?),
        Benchmark::new("growth", &[&touch(2, 10, None)?, &touch(2, 100, None)?])
            .repeated()
            .measure("time per GiB, 10x / 1x", ratio(1, 0, seconds_per_gib))
            .target(AtMost(MOST_GROWTH))
            .measure("stored per GiB, 10x / 1x", ratio(1, 0, mib_per_tib))
            .target(AtMost(MOST_GROWTH)),
        huge("1t-touched", touch(2, 1024, None)?).large(),
        huge("4t", touch(4, 4 * 1024, Some(8))?).large(),
        huge("9t", touch(8, 9 * 1024, Some(8))?).large(),
        Benchmark::new("1t-narrow", &[&narrow])
            .large()
            .measure("guest / host", of(0, overcommitment))
            .measure("stored, MiB per TiB", of(0, mib_per_tib)),
        Benchmark::new("memcached", &[&fill(2, 256, Filling::Memcached, None)?])
            .large()
            .measure("items held", of(0, |run| fact(run, "items_in_server")))
            .measure("stored, MiB per TiB", of(0, mib_per_tib))
            .measure("compression ratio", of(0, compression))
            .target(AtLeast(PAPER_RATIO)),
    ])
}

fn huge(name: &'static str, case: LabRun) -> Benchmark {
    let usable_gib: Number = |run| Ok(run.summary()?.machine.usable_bytes as f64 / GIB as f64);
    let by_meminfo: Number = |run| per_tib(run, run.summary()?.stored.meminfo_bytes);
    let spilled: Number = |run| Ok(run.summary()?.spilled_bytes_peak as f64);
    Benchmark::new(name, &[&case])
        .measure("guest / host", of(0, overcommitment))
        .measure("its MemTotal, GiB", of(0, usable_gib))
        .measure("touched, GiB", of(0, filled_gib))
        .measure("stored, MiB per TiB", of(0, mib_per_tib))
        .target(AtMost(MOST_MIB_PER_TIB))
        .measure("the same by /proc/meminfo", of(0, by_meminfo))
        .measure("spilled, bytes", of(0, spilled))
        .target(AtMost(0.0))
}

fn mib_per_tib(run: &Run) -> Result<f64> {
    per_tib(run, run.summary()?.stored_bytes_peak)
}

fn per_tib(run: &Run, bytes: u64) -> Result<f64> {
    Ok((bytes as f64 / MIB as f64) / (run.summary()?.guest_bytes as f64 / TIB as f64))
}

fn compression(run: &Run) -> Result<f64> {
    (run.summary()?.compression_ratio).context("nothing was compressed")
}
