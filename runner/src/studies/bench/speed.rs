//! How fast a guest runs: against real memory, which is the limit, and against stock Linux.

use anyhow::Result;
use formats::Size;
use formats::job::OwnKernel;
use formats::size::MIB;
use plotting::Run;

use super::row::Bound::{AtLeast, AtMost, Within};
use super::row::*;
use crate::exp::exp00000::Fill;
use crate::exp::exp00000::Filling::{Counter, Memcached, Zeros};
use crate::exp::exp00002::Latency;
use crate::exp::stress::Stress;
use crate::studies::scan;

pub fn rows(setting: &Setting) -> Result<Vec<Benchmark>> {
    let (small, larger) = (&setting.in_lab(Size::gib(2)), &setting.in_lab(Size::gib(4)));
    let small_pages = &small.with(|options| options.disable_thp = true);
    let roomy = &(setting.in_lab(Size::gib(8))).with(|options| options.guest.roomy = true);
    let fill = |setting: &Setting, gib, filling| setting.fill(Size::gib(gib), 1, filling, None);
    let against_roomy = |name, filling, most| {
        let [ours, real] = [small, roomy].map(|it| it.case(&fill(it, 6, filling)));
        let slowdown = ratio(0, 1, seconds_per_gib);
        let row = Benchmark::new(name, &[&ours?, &real?])
            .measure("MiB/s", of(0, mib_per_second))
            .measure("times slower than real memory", slowdown);
        anyhow::Ok(row.target(AtMost(most)).repeated())
    };
    let filling = |name, setting: &Setting, fill: Fill, least| {
        let cases = [&setting.case(&fill)?, &stock(setting).case(&fill)?];
        let row = Benchmark::new(name, &cases).measure("MiB/s", of(0, mib_per_second));
        anyhow::Ok(against_stock(row, seconds_per_gib, least))
    };
    let huge = larger.fill(Size::gib(512), 1, Zeros, Some(8));
    Ok(vec![
        against_roomy("touch-roomy", Zeros, 1.3)?,
        against_roomy("memcached-roomy", Memcached, 1.1)?,
        filling("touch-stock", small, fill(small, 12, Zeros), 3.0)?,
        start(small)?,
        filling("counter-stock", small, fill(small, 6, Counter), 1.0)?.large(),
        filling("4k-stock", small_pages, fill(small, 6, Zeros), 1.0)?.large(),
        random_access(small)?.large(),
        memcached_growth(small)?.large(),
        struct_pages(small)?.large(),
        noise(&setting.in_lab(Size::gib(1)))?.large(),
        Benchmark {
            repeats: false,
            ..filling("512g-stock", larger, huge, 10.0)?.large()
        },
    ])
}

fn memcached_growth(setting: &Setting) -> Result<Benchmark> {
    let [small, large] =
        [6, 64].map(|gib| setting.case(&setting.fill(Size::gib(gib), 1, Memcached, None)));
    Ok(Benchmark::new("memcached-64", &[&small?, &large?])
        .repeated()
        .measure("MiB/s, % over that at 6 GiB", over(1, 0, mib_per_second))
        .target(Within(25.0)))
}

/// Work that sweeps the guest's `struct page`s, which take twice the lab's memory.
fn struct_pages(setting: &Setting) -> Result<Benchmark> {
    let [compact, hotplug] = ["compaction", "hotplug"].map(|name| {
        let probe = scan::probe(name)?;
        setting.case(&scan::probe_run(&probe, setting.size(Size::gib(256)), 4))
    });
    // QEMU's own start counts as wall time.
    let boot: Number = |run| Ok(start_seconds(run)? / run.summary()?.fidelity.boot_guest_seconds);
    let mut row = Benchmark::new("struct-pages", &[&compact?, &hotplug?]).repeated();
    for (label, formula) in [
        ("boot, wall / guest time", of(0, boot)),
        ("compaction", of(0, slowdown)),
        ("hotplug", of(1, slowdown)),
    ] {
        row = row.measure(label, formula).target(AtMost(3.0));
    }
    Ok(row)
}

fn noise(setting: &Setting) -> Result<Benchmark> {
    let (guest, size) = (
        setting.guest(Size::gib(2), 1),
        setting.size(Size::mib(1536)),
    );
    let stress = Stress::new(guest, size, None);
    let cases = [&setting.case(&stress)?, &stock(setting).case(&stress)?];
    let row = Benchmark::new("noise-stock", &cases).measure("MiB/s", of(0, mib_per_second));
    Ok(against_stock(row, seconds_per_gib, 1.0))
}

/// What Debian's kernels cost at the start of each run, against our own small one.
fn start(setting: &Setting) -> Result<Benchmark> {
    const KERNELS: [&str; 3] = ["debian:6.1", "debian:6.12", "debian:latest"];

    let little = Latency::new(setting.guest(Size::gib(64), 1), 1, None);
    let case = |kernel| setting.with_kernel(kernel)?.case(&little);
    let mut row = Benchmark::new("start", &[&case(OwnKernel::Plain.name())?])
        .repeated()
        .measure("seconds to boot 0sim", of(0, start_seconds));
    for (index, kernel) in KERNELS.into_iter().enumerate() {
        row.cases.push(case(kernel)?);
        row = row
            .measure(kernel, ratio(index + 1, 0, start_seconds))
            .target(AtMost(2.0));
    }
    Ok(row)
}

/// No time is hidden, so that the guest's cycles are wall time on both sides.
fn random_access(setting: &Setting) -> Result<Benchmark> {
    let (guest, region) = (setting.guest(Size::gib(6), 1), setting.size(Size::gib(5)));
    let locality = Latency::new(guest, 100_000, Some(region));
    let shown = setting.with(|options| options.guest.disable_tsc = true);
    let cases = [&shown.case(&locality)?, &stock(setting).case(&locality)?];
    let row =
        Benchmark::new("random-stock", &cases).measure("µs an access", of(0, micros_per_access));
    Ok(against_stock(row, micros_per_access, 1.0))
}

fn stock(setting: &Setting) -> Setting {
    setting.with(|options| options.stock = true)
}

/// Adds what is told of every row whose second case is on stock Linux.
fn against_stock(row: Benchmark, time: Number, least: f64) -> Benchmark {
    let stored_mib: Number = |run| Ok(run.summary()?.stored_bytes_peak as f64 / MIB as f64);
    row.repeated()
        .measure("times faster than stock", ratio(1, 0, time))
        .target(AtLeast(least))
        .measure("stored, MiB", of(0, stored_mib))
        .measure("stored by stock, MiB", of(1, stored_mib))
}

fn mib_per_second(run: &Run) -> Result<f64> {
    Ok(1024.0 / seconds_per_gib(run)?)
}

fn micros_per_access(run: &Run) -> Result<f64> {
    Ok(fact(run, "nonlocal_mean_cycles")? * 1e3 / run.summary()?.tsc_khz as f64)
}
