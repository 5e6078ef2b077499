//! One vCPU against its references, on the counted clock, where results repeat.

use anyhow::{Context, Result};
use formats::Size;
use formats::far_memory::{self, Measured};
use formats::lines::HistogramLine;
use plotting::{Distribution, Input, Output, Remarks, Run, Tail};

use crate::exp::clock_check::ClockCheck;
use crate::exp::exp00000::Filler;
use crate::exp::exp00009::BusyFill;
use crate::exp::exp00010::{BareMetal, Baseline};
use crate::exp::exp00013::Dime;
use crate::lab::LabClock;
use crate::spec::GuestArgs;
use crate::studies::bench::row::{Case, Cost, Figure, Row, Setting, fact};
use crate::ui;

/// The guest is over four times the small lab, which has just room for a compiler beside it.
const SMALL_LAB: Size = Size::mib(544);
const ROOMY_LAB: Size = Size::gib(3);
const GUEST: Size = Size::mib(2304);
const FILLED: Size = Size::gib(2);
const MOST_RESIDUE_CYCLES: f64 = 25.0;

/// The counted labs, and the flags that each is used with.
struct Settings {
    /// The reference for runs with no guest.
    large: Setting,
    roomy: Setting,
    hidden: Setting,
    shown: Setting,
}

impl Settings {
    fn new(setting: &Setting) -> Self {
        let mut counted = setting.clone();
        counted.lab.clock = LabClock::Counted;
        let (large, hidden) = (counted.in_lab(ROOMY_LAB), counted.in_lab(SMALL_LAB));
        Self {
            roomy: large.with(|options| options.guest.roomy = true),
            shown: hidden.with(|options| options.guest.disable_tsc = true),
            large,
            hidden,
        }
    }
}

/// The ways in which one workload is run.
#[derive(Clone)]
struct Ways {
    bare: Case,
    roomy: Case,
    hidden: Case,
    shown: Case,
    busy: Case,
    busy_shown: Case,
}

impl Ways {
    /// A touch, a touch with small pages, and memcached.
    fn all(setting: &Setting) -> Result<[Self; 3]> {
        let small_pages = setting.with(|options| options.disable_thp = true);
        Ok([
            Self::new(setting, &Filler::zeros(), Baseline::touch_zeros)?,
            Self::new(&small_pages, &Filler::zeros(), Baseline::touch_zeros)?,
            Self::new(setting, &Filler::memcached(), |size| Baseline::Memcached {
                size,
            })?,
        ])
    }

    fn new(setting: &Setting, filler: &Filler, bare: fn(Size) -> Baseline) -> Result<Self> {
        let Settings {
            large,
            roomy,
            hidden,
            shown,
        } = Settings::new(setting);
        let fill = |setting: &Setting| setting.fill(GUEST, 1, filler.clone(), Some(FILLED));
        Ok(Self {
            bare: large.case(&BareMetal::from(bare(large.size(FILLED))))?,
            roomy: roomy.case(&fill(&roomy))?,
            hidden: hidden.case(&fill(&hidden))?,
            shown: shown.case(&fill(&shown))?,
            busy: hidden.case(&BusyFill {
                fill: fill(&hidden),
            })?,
            busy_shown: shown.case(&BusyFill { fill: fill(&shown) })?,
        })
    }
}

pub fn rows(setting: &Setting) -> Result<Vec<Row>> {
    let large = |row| Row {
        cost: Cost::Large,
        ..row
    };
    let [touch, small_pages, memcached] = Ways::all(setting)?;
    let settings = Settings::new(setting);
    Ok(vec![
        against_roomy("touch-roomy", touch.clone()),
        against_bare("touch-bare", touch.clone()),
        exits(&settings)?,
        timers(&settings)?,
        far_memory(&settings)?,
        against_roomy("memcached-roomy", memcached.clone()),
        against_bare("memcached-bare", memcached.clone()),
        against_idle("touch-busy", touch),
        against_idle("memcached-busy", memcached),
        large(against_roomy("4k-roomy", small_pages.clone())),
        large(against_bare("4k-bare", small_pages)),
    ])
}

fn row(name: &'static str, cases: Vec<Case>, figures: Vec<Figure>) -> Row {
    Row {
        name,
        cost: Cost::Minutes,
        repeats: false,
        cases,
        figures,
    }
}

fn against_roomy(name: &'static str, ways: Ways) -> Row {
    let figures = vec![
        Figure::new("guest / host", |runs| {
            Ok(runs[1].summary()?.guest_bytes as f64 / runs[1].summary()?.host_bytes as f64)
        })
        .at_least(4.0),
        Figure::new("mean, % over", |runs| mean_over(runs[1], runs[0])).within(1.0),
        Figure::new("  not hidden", |runs| mean_over(runs[2], runs[0])),
        Figure::new("median, % over", |runs| {
            quantile_over(0.5, runs[1], runs[0])
        })
        .within(1.0),
        Figure::new("  not hidden", |runs| quantile_over(0.5, runs[2], runs[0])),
        Figure::new("99th percentile, % over", |runs| {
            quantile_over(0.99, runs[1], runs[0])
        })
        .within(5.0),
        Figure::new("  not hidden", |runs| quantile_over(0.99, runs[2], runs[0])),
        // With huge pages only one touch in 512 faults, so the others say little.
        Figure::new("99.9th percentile, % over", |runs| {
            quantile_over(0.999, runs[1], runs[0])
        }),
        Figure::new("  not hidden", |runs| {
            quantile_over(0.999, runs[2], runs[0])
        }),
    ];
    row(name, vec![ways.roomy, ways.hidden, ways.shown], figures)
}

fn against_bare(name: &'static str, ways: Ways) -> Row {
    let figures = vec![
        Figure::new("mean, % over", |runs| mean_over(runs[1], runs[0])).within(3.0),
        Figure::new("  not hidden", |runs| mean_over(runs[2], runs[0])),
    ];
    row(name, vec![ways.bare, ways.hidden, ways.shown], figures)
}

fn against_idle(name: &'static str, ways: Ways) -> Row {
    let figures = vec![
        Figure::new("mean, % over", |runs| mean_over(runs[1], runs[0])).within(1.0),
        Figure::new("  not hidden", |runs| mean_over(runs[3], runs[2])),
    ];
    let cases = vec![ways.hidden, ways.busy, ways.shown, ways.busy_shown];
    row(name, cases, figures)
}

fn fault_check(setting: &Setting) -> Result<Case> {
    setting.case(&ClockCheck {
        guest: GuestArgs::new(setting.size(GUEST), 1),
        faults: true,
        drift: None,
        size: Some(setting.size(FILLED)),
    })
}

fn exits(settings: &Settings) -> Result<Row> {
    let cases = vec![
        fault_check(&settings.hidden)?,
        fault_check(&settings.shown)?,
    ];
    let figures = vec![
        Figure::new("cycles left by cpuid", |runs| cpuid_residue(runs[0]))
            .at_most(MOST_RESIDUE_CYCLES),
        Figure::new("  not hidden", |runs| cpuid_residue(runs[1])),
        Figure::new("cycles left by a nested page fault", |runs| {
            fact(runs[0], "fault_residue_cycles")
        })
        .at_most(MOST_RESIDUE_CYCLES),
        Figure::new("  not hidden", |runs| fact(runs[1], "fault_residue_cycles")),
    ];
    Ok(row("exits", cases, figures))
}

fn timers(settings: &Settings) -> Result<Row> {
    let mut cases = exits(settings)?.cases;
    cases.push(fault_check(&settings.roomy)?);
    let figures = vec![
        Figure::new("a sleep of 1 s, % over", |runs| sleep_over(runs[0])).within(1.0),
        Figure::new("  not hidden", |runs| sleep_over(runs[1])),
        Figure::new("interrupts a second, % over calm", |runs| {
            interrupts_over(runs[0])
        })
        .within(1.0),
        Figure::new("  not hidden", |runs| interrupts_over(runs[1])),
        // With nothing hidden the TSC and the timer still agree, and only this gives them away.
        Figure::new("work done in the sleep, % over roomy", |runs| {
            work_over(runs[0], runs[2])
        })
        .within(1.0),
        Figure::new("  not hidden", |runs| work_over(runs[1], runs[2])),
    ];
    Ok(row("timers", cases, figures))
}

/// With the default link, a fault should take 23,276 ns.
fn far_memory(settings: &Settings) -> Result<Row> {
    let gups = Dime::gups(settings.hidden.size(Size::gib(1)), 200_000, 1000);
    let cases = vec![settings.hidden.case(&gups)?, settings.shown.case(&gups)?];
    let figures = vec![
        Figure::new("delay achieved, % over", |runs| {
            delay_over(runs[0], |point| Some(point.faults.delay_achieved_ns))
        })
        .within(2.0),
        Figure::new("  not hidden", |runs| {
            delay_over(runs[1], |point| Some(point.faults.delay_achieved_ns))
        }),
        Figure::new("delay seen by the workload, % over", |runs| {
            delay_over(runs[0], Measured::delay_seen_ns)
        })
        .within(2.0),
        Figure::new("  not hidden", |runs| {
            delay_over(runs[1], Measured::delay_seen_ns)
        }),
    ];
    Ok(row("far-memory", cases, figures))
}

fn delay_over(run: &Run, delay: fn(&Measured) -> Option<f64>) -> Result<f64> {
    let point = run.summary()?.listed::<Measured>(far_memory::FACT).pop();
    let over = point.and_then(|it| Some(percent_over(delay(&it)?, it.faults.delay_asked_ns)));
    over.with_context(|| format!("the run {} had no faults", run.stem()))
}

fn percent_over(value: f64, reference: f64) -> f64 {
    (value / reference - 1.0) * 100.0
}

fn mean_over(run: &Run, reference: &Run) -> Result<f64> {
    let mean = |run| anyhow::Ok(fact(run, "timed_cycles")? / fact(run, "filled_bytes")?);
    Ok(percent_over(mean(run)?, mean(reference)?))
}

fn quantile_over(quantile: f64, run: &Run, reference: &Run) -> Result<f64> {
    let at = |run| times(run).map(|times| times.seconds_at(quantile));
    Ok(percent_over(at(run)?, at(reference)?))
}

fn cpuid_residue(run: &Run) -> Result<f64> {
    Ok(run.summary()?.fidelity.residue_cycles as f64)
}

fn sleep_over(run: &Run) -> Result<f64> {
    Ok(percent_over(fact(run, "faulting_sleep_seconds")?, 1.0))
}

fn interrupts_over(run: &Run) -> Result<f64> {
    let (faulting, calm) = (fact(run, "faulting_timer_hz")?, fact(run, "calm_timer_hz")?);
    Ok(percent_over(faulting, calm))
}

fn work_over(run: &Run, reference: &Run) -> Result<f64> {
    let pages = |run| fact(run, "pages_touched_in_sleep");
    Ok(percent_over(pages(run)?, pages(reference)?))
}

fn times(run: &Run) -> Result<Distribution> {
    let (input, remarks) = (run.input(&run.stem(), "out"), &mut Remarks::default());
    if run.file(HistogramLine::EXTENSION).exists() {
        plotting::touch_times(&input, remarks)
    } else {
        plotting::insertion_times(&input, remarks)
    }
}

/// Draws each workload's distributions over one another, beside the results of its first run.
pub fn draw<'a>(setting: &Setting, run_of: impl Fn(&Case) -> Option<&'a Run>) -> Result<()> {
    use plotting::Figure::{MemcachedCdf, TouchCdf};

    let figures = [
        (TouchCdf, Tail::CloseToOne),
        (TouchCdf, Tail::CloseToOne),
        (MemcachedCdf, Tail::Linear),
    ];
    for (ways, (figure, tail)) in Ways::all(setting)?.into_iter().zip(figures) {
        let curves = [
            ("No guest", ways.bare),
            ("Roomy", ways.roomy),
            ("Overcommitted", ways.hidden),
            ("And the host busy", ways.busy),
            ("Not hidden", ways.shown),
        ];
        let input = |(label, case): (&str, Case)| Some(run_of(&case)?.input(label, "out"));
        let inputs: Vec<Input> = curves.into_iter().filter_map(input).collect();
        if let [first, _, ..] = &inputs[..] {
            let path = first.file.with_extension("fidelity.png");
            figure.draw(&inputs, tail)?.0.save(&Output::new(&path)?)?;
            ui::note(format_args!("Figure: {}", path.display()));
        }
    }
    Ok(())
}
