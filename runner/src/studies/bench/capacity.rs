//! How large a guest fits, and what it costs the host.

use anyhow::{Context, Result};
use formats::Size;
use formats::size::{GIB, MIB, TIB};
use formats::workload::Regular;
use plotting::Run;

use super::row::Bound::{AtLeast, AtMost};
use super::row::*;
use crate::exp::exp00000::Filling;
use crate::exp::run::Run as Command;
use crate::exp::stress::Stress;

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
    let small = &setting.in_lab(Size::gib(2));
    let latest = &small.with_kernel("debian:latest")?;
    let mut narrow = touch(2, 1024, Some(2))?;
    narrow.lab.phys_bits = 39;
    let more_cost: Formula = Box::new(|runs| Ok(cost_mib(runs[1])? - cost_mib(runs[0])?));

    Ok(vec![
        huge("1t", touch(2, 1024, Some(16))?),
        idle("idle", small)?,
        idle("idle-latest", latest)?.large(),
        patterns(&setting.in_lab(Size::gib(1)))?,
        records(&setting.in_lab(Size::gib(1)))?,
        Benchmark::new("growth", &[&touch(2, 10, None)?, &touch(2, 100, None)?])
            .repeated()
            .measure("time per GiB, 10x / 1x", ratio(1, 0, seconds_per_gib))
            .target(AtMost(MOST_GROWTH))
            .measure("stored per GiB, 10x / 1x", ratio(1, 0, mib_per_tib))
            .target(AtMost(MOST_GROWTH)),
        huge("1t-touched", touch(2, 1024, None)?).large(),
        huge("4t", touch(4, 4 * 1024, Some(8))?).large(),
        huge("9t", touch(8, 9 * 1024, Some(8))?).large(),
        huge("32t", touch(4, 32 * 1024, Some(8))?).large(),
        Benchmark::new("1t-narrow", &[&touch(2, 1024, Some(2))?, &narrow])
            .large()
            .measure("guest / host", of(1, overcommitment))
            .measure("MiB more than nested paging", more_cost)
            .target(AtMost(64.0)),
        Benchmark::new("memcached", &[&fill(2, 256, Filling::Memcached, None)?])
            .large()
            .measure("items held", of(0, |run| fact(run, "items_in_server")))
            .measure("stored, MiB per TiB", of(0, mib_per_tib))
            .measure("compression ratio", of(0, compression))
            .target(AtLeast(PAPER_RATIO)),
    ])
}

fn idle(name: &str, setting: &Setting) -> Result<Benchmark> {
    let [small, large] = [256, 1280]
        .map(|gib| setting.case(&Command::new(setting.guest(Size::gib(gib), 1), &["true"])));
    let slope = |mib: Number| -> Formula {
        let tib = |run: &Run| anyhow::Ok(run.summary()?.guest_bytes as f64 / TIB as f64);
        Box::new(move |runs| Ok((mib(runs[1])? - mib(runs[0])?) / (tib(runs[1])? - tib(runs[0])?)))
    };
    let by_meminfo: Number = |run| {
        let stored = run.summary()?.stored;
        Ok((stored.meminfo_bytes + stored.qemu_anonymous_bytes) as f64 / MIB as f64)
    };
    Ok(Benchmark::new(name, &[&small?, &large?])
        .measure("MiB for each further TiB", slope(cost_mib))
        .target(AtMost(48.0))
        .measure("the same by /proc/meminfo", slope(by_meminfo)))
}

fn patterns(setting: &Setting) -> Result<Benchmark> {
    let kinds = [
        ("one byte, MiB for each further TiB", Regular::Byte),
        ("one word", Regular::Word),
        ("a counter", Regular::Integers),
        ("a counter in doubles", Regular::Doubles),
        ("three pages of noise", Regular::Pages),
    ];
    let mib: Number = |run| Ok(growth(run)? / MIB as f64);
    filled_with("patterns", setting, &kinds, mib, MOST_MIB_PER_TIB)
}

fn records(setting: &Setting) -> Result<Benchmark> {
    let kinds = [
        ("of 96 bytes, % of their size", Regular::Records(96)),
        ("of 21 bytes", Regular::Records(21)),
        ("of 509 bytes", Regular::Records(509)),
    ];
    let percent: Number = |run| Ok(growth(run)? / TIB as f64 * 100.0);
    filled_with("records", setting, &kinds, percent, 1.0)
}

fn filled_with(
    name: &str,
    setting: &Setting,
    kinds: &[(&'static str, Regular)],
    cost: Number,
    most: f64,
) -> Result<Benchmark> {
    let (guest, size) = (setting.guest(Size::gib(6), 1), setting.size(Size::gib(4)));
    let mut row = Benchmark::new(name, &[]);
    for (index, &(label, kind)) in kinds.iter().enumerate() {
        row.cases
            .push(setting.case(&Stress::new(guest, size, Some(kind)))?);
        row = row.measure(label, of(index, cost)).target(AtMost(most));
    }
    Ok(row)
}

fn growth(run: &Run) -> Result<f64> {
    let bytes = run.summary()?.growth_bytes_per_tib;
    Ok(bytes.context("the run evicted too little to show its growth")? as f64)
}

/// All that the host spent, QEMU included.
fn cost_mib(run: &Run) -> Result<f64> {
    let summary = run.summary()?;
    Ok((summary.stored_bytes_peak + summary.stored.qemu_anonymous_bytes) as f64 / MIB as f64)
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
