//! One vCPU against its references, on the counted clock, where results repeat. Each check has a
//! twin that shows it can fail.

use anyhow::{Context, Result};
use formats::Size;
use formats::far_memory::{self, Measured};
use formats::lines::HistogramLine;
use plotting::{Input, Output, Remarks, Run, Tail};

use super::row::Bound::{AtLeast, AtMost, Within};
use super::row::*;
use crate::exp::clock_check::ClockCheck;
use crate::exp::exp00000::Filling;
use crate::exp::exp00009::BusyFill;
use crate::exp::exp00010::{BareMetal, Baseline};
use crate::exp::exp00013::Dime;
use crate::exp::run::Run as Command;
use crate::lab::LabClock;
use crate::spec::HOSTS_KERNEL;
use crate::ui;

/// The guest is over four times the small lab, which has just room for a compiler beside it.
const SMALL_LAB: Size = Size::mib(720);
const ROOMY_LAB: Size = Size::mib(3584);
pub(super) const GUEST: Size = Size::mib(2688);
const FILLED_GIB: u64 = 2;
const MOST_RESIDUE: Bound = AtMost(25.0);

/// The counted labs with their flags: for no guest, with real memory, and with the host's time
/// hidden and shown.
pub(super) fn settings(setting: &Setting) -> [Setting; 4] {
    let mut counted = setting.clone();
    counted.lab.clock = LabClock::Counted;
    let (large, hidden) = (counted.in_lab(ROOMY_LAB), counted.in_lab(SMALL_LAB));
    let roomy = large.with(|options| options.guest.roomy = true);
    let shown = hidden.with(|options| options.guest.disable_tsc = true);
    [large, roomy, hidden, shown]
}

/// The ways in which one workload is run.
struct Ways {
    bare: LabRun,
    roomy: LabRun,
    hidden: LabRun,
    shown: LabRun,
    busy: LabRun,
    busy_shown: LabRun,
    /// Hidden and shown on the host's own kernel, since kernels differ by more than the target.
    on_hosts_kernel: [LabRun; 2],
}

impl Ways {
    /// A touch, a touch with small pages, and memcached.
    fn all(setting: &Setting) -> Result<[Self; 3]> {
        let small_pages = setting.with(|options| options.disable_thp = true);
        let memcached = |size| Baseline::Memcached { size };
        Ok([
            Self::new(setting, Filling::Zeros, Baseline::touch_zeros)?,
            Self::new(&small_pages, Filling::Zeros, Baseline::touch_zeros)?,
            Self::new(setting, Filling::Memcached, memcached)?,
        ])
    }

    fn new(setting: &Setting, filling: Filling, bare: fn(Size) -> Baseline) -> Result<Self> {
        let [large, roomy, hidden, shown] = &settings(setting);
        let fill = |setting: &Setting| setting.fill(GUEST, 1, filling, Some(FILLED_GIB));
        let on_hosts_kernel = |it: &Setting| it.with_kernel(HOSTS_KERNEL)?.case(&fill(it));
        Ok(Self {
            on_hosts_kernel: [on_hosts_kernel(hidden)?, on_hosts_kernel(shown)?],
            bare: large.case(&BareMetal::from(bare(large.size(Size::gib(FILLED_GIB)))))?,
            roomy: roomy.case(&fill(roomy))?,
            hidden: hidden.case(&fill(hidden))?,
            shown: shown.case(&fill(shown))?,
            busy: hidden.case(&BusyFill { fill: fill(hidden) })?,
            busy_shown: shown.case(&BusyFill { fill: fill(shown) })?,
        })
    }

    fn against_roomy(&self, name: &'static str) -> Benchmark {
        let over_roomy = |number| [1, 2].map(|run| over(run, 0, number));
        let median = over_roomy(|run| seconds_at(run, 0.5));
        let tail = over_roomy(|run| seconds_at(run, 0.99));
        let [far_tail, far_tail_shown] = over_roomy(|run| seconds_at(run, 0.999));
        Benchmark::new(name, &[&self.roomy, &self.hidden, &self.shown])
            .measure("guest / host", of(1, overcommitment))
            .target(AtLeast(4.0))
            .twins("mean, % over", Within(1.0), over_roomy(mean))
            .twins("median, % over", Within(1.0), median)
            .twins("99th percentile, % over", Within(5.0), tail)
            // With huge pages only one touch in 512 faults, so the others say little.
            .measure("99.9th percentile, % over", far_tail)
            .measure("  not hidden", far_tail_shown)
    }

    fn against_bare(&self, name: &'static str) -> Benchmark {
        let means = [over(1, 0, mean), over(2, 0, mean)];
        let [hidden, shown] = &self.on_hosts_kernel;
        Benchmark::new(name, &[&self.bare, hidden, shown]).twins("mean, % over", Within(3.0), means)
    }

    /// It is apart from [`Ways::against_bare`], so that its mark for unlike kernels is its own.
    fn default_kernel_against_bare(&self, name: &'static str) -> Benchmark {
        Benchmark::new(name, &[&self.bare, &self.hidden])
            .measure("  on the default kernel", over(1, 0, mean))
    }

    fn against_idle(&self, name: &'static str) -> Benchmark {
        let means = [over(1, 0, mean), over(3, 2, mean)];
        let cases = [&self.hidden, &self.busy, &self.shown, &self.busy_shown];
        Benchmark::new(name, &cases).twins("mean, % over", Within(1.0), means)
    }
}

pub fn rows(setting: &Setting) -> Result<Vec<Benchmark>> {
    let [touch, small_pages, memcached] = Ways::all(setting)?;
    let [_, roomy, hidden, shown] = &settings(setting);
    let gups = Dime::gups(hidden.size(Size::gib(1)), 200_000, 1000);
    Ok(vec![
        touch.against_roomy("touch-roomy"),
        touch.against_bare("touch-bare"),
        touch.default_kernel_against_bare("touch-bare"),
        boot([roomy, hidden, shown])?,
        exits(&[&faults(hidden)?, &faults(shown)?]),
        timers(&[&faults(hidden)?, &faults(shown)?, &faults(roomy)?]),
        far_memory(&[&hidden.case(&gups)?, &shown.case(&gups)?]),
        memcached.against_roomy("memcached-roomy"),
        memcached.against_bare("memcached-bare"),
        memcached.default_kernel_against_bare("memcached-bare"),
        touch.against_idle("touch-busy"),
        memcached.against_idle("memcached-busy"),
        terabyte(hidden, &touch.roomy)?.large(),
        small_pages.against_roomy("4k-roomy").large(),
        small_pages.against_bare("4k-bare").large(),
        small_pages.default_kernel_against_bare("4k-bare").large(),
    ])
}

/// The twin has free page reporting, whose work grows with the guest and shows on its clock.
fn terabyte(hidden: &Setting, roomy: &LabRun) -> Result<Benchmark> {
    /// The guest reports every two seconds, so the fill must take longer.
    const LONG_FILL_GIB: u64 = 16;

    let usual = hidden.in_lab(Size::gib(2));
    let reporting = usual.with(|options| options.guest.free_page_reporting = true);
    let [usual, reporting] = [usual, reporting]
        .map(|it| it.case(&it.fill(Size::gib(1024), 1, Filling::Zeros, Some(LONG_FILL_GIB))));
    Ok(Benchmark::new("touch-1t", &[roomy, &usual?, &reporting?])
        .measure("mean, % over", over(1, 0, mean))
        .target(Within(1.0))
        .measure("  with free page reporting", over(2, 0, mean)))
}

fn faults(setting: &Setting) -> Result<LabRun> {
    setting.case(&ClockCheck {
        guest: setting.guest(GUEST, 1),
        faults: true,
        drift: None,
        share: Vec::new(),
        size: Some(setting.size(Size::gib(FILLED_GIB))),
    })
}

fn boot(settings: [&Setting; 3]) -> Result<Benchmark> {
    /// Self-tests with random keys and a random layout make Debian's boot vary by a tenth.
    const REPEATABLE: &str = "cryptomgr.notests nokaslr";

    let [roomy, hidden, shown] = settings.map(|setting| {
        let setting = setting.with(|options| options.guest.append.push(REPEATABLE.into()));
        setting.case(&Command::new(setting.guest(GUEST, 1), &["true"]))
    });
    let seconds: Number = |run| {
        let seconds = run.summary()?.boot_seconds;
        seconds.context("the guest's log has no boot")
    };
    let row = Benchmark::new("boot-roomy", &[&roomy?, &hidden?, &shown?]);
    let over_roomy = [1, 2].map(|run| over(run, 0, seconds));
    Ok(row.twins("time to init, % over", Within(1.0), over_roomy))
}

fn exits(cases: &[&LabRun]) -> Benchmark {
    let cpuid = of_both(|run| Ok(run.summary()?.fidelity.residue_cycles as f64));
    let fault = of_both(|run| fact(run, "fault_residue_cycles"));
    Benchmark::new("exits", cases)
        .twins("cycles left by cpuid", MOST_RESIDUE, cpuid)
        .twins("cycles left by a nested page fault", MOST_RESIDUE, fault)
}

fn timers(cases: &[&LabRun]) -> Benchmark {
    let sleep = of_both(|run| Ok(percent_over(fact(run, "faulting_sleep_seconds")?, 1.0)));
    let ticks = of_both(|run| {
        let (faulting, calm) = (fact(run, "faulting_timer_hz")?, fact(run, "calm_timer_hz")?);
        Ok(percent_over(faulting, calm))
    });
    let work = [0, 1].map(|run| over(run, 2, |run| fact(run, "pages_touched_in_sleep")));
    Benchmark::new("timers", cases)
        .twins("a sleep of 1 s, % over", Within(1.0), sleep)
        .twins("interrupts a second, % over calm", Within(1.0), ticks)
        // With nothing hidden the TSC and the timer still agree, and only this gives them away.
        .twins("work done in the sleep, % over roomy", Within(1.0), work)
}

/// With the default link, a fault should take 23,276 ns.
fn far_memory(cases: &[&LabRun]) -> Benchmark {
    let achieved = of_both(|run| delay_over(run, |point| Some(point.faults.delay_achieved_ns)));
    let seen = of_both(|run| delay_over(run, Measured::delay_seen_ns));
    Benchmark::new("far-memory", cases)
        .twins("delay achieved, % over", Within(2.0), achieved)
        .twins("delay seen by the workload, % over", Within(2.0), seen)
}

fn of_both(number: Number) -> [Formula; 2] {
    [of(0, number), of(1, number)]
}

fn delay_over(run: &Run, delay: fn(&Measured) -> Option<f64>) -> Result<f64> {
    let point = run.summary()?.listed::<Measured>(far_memory::FACT).pop();
    let over = point.and_then(|it| Some(percent_over(delay(&it)?, it.faults.delay_asked_ns)));
    over.with_context(|| format!("the run {} had no faults", run.stem()))
}

fn mean(run: &Run) -> Result<f64> {
    Ok(fact(run, "timed_cycles")? / fact(run, "filled_bytes")?)
}

fn seconds_at(run: &Run, quantile: f64) -> Result<f64> {
    let (input, remarks) = (run.input(&run.stem(), "out"), &mut Remarks::default());
    let times = if run.file(HistogramLine::EXTENSION).exists() {
        plotting::touch_times(&input, remarks)?
    } else {
        plotting::insertion_times(&input, remarks)?
    };
    Ok(times.seconds_at(quantile))
}

/// Draws each workload's distributions over one another, beside the results of its first run.
pub fn draw<'a>(setting: &Setting, run_of: impl Fn(&LabRun) -> Option<&'a Run>) -> Result<()> {
    use plotting::Figure::{MemcachedCdf, TouchCdf};

    let touch = (TouchCdf, Tail::CloseToOne);
    let figures = [touch, touch, (MemcachedCdf, Tail::Linear)];
    for (ways, (figure, tail)) in Ways::all(setting)?.into_iter().zip(figures) {
        let curves = [
            ("No guest", ways.bare),
            ("Roomy", ways.roomy),
            ("Overcommitted", ways.hidden),
            ("And the host busy", ways.busy),
            ("Not hidden", ways.shown),
        ];
        let input = |(label, case): (&str, LabRun)| Some(run_of(&case)?.input(label, "out"));
        let inputs: Vec<Input> = curves.into_iter().filter_map(input).collect();
        if let [first, _, ..] = &inputs[..] {
            let path = first.file.with_extension("fidelity.png");
            figure.draw(&inputs, tail)?.0.save(&Output::new(&path)?)?;
            ui::note(format_args!("Figure: {}", path.display()));
        }
    }
    Ok(())
}
