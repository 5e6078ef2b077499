//! One vCPU against its references, on the counted clock, where results repeat.

use anyhow::{Context, Result};
use formats::Size;
use formats::far_memory::{self, Measured};
use formats::lines::HistogramLine;
use plotting::{Distribution, Input, Output, Remarks, Tail};

use crate::bench::row::{Case, Cost, Figure, Row, fact};
use crate::harness::Completed;
use crate::lab::{LabClock, Shape};
use crate::ui;

/// The guest is over four times the small lab, which has just room for a compiler beside it.
const SMALL_LAB: Size = Size::mib(544);
const ROOMY_LAB: Size = Size::gib(3);
const GUEST: &str = "2.25G 1 -s 2G";
const MOST_RESIDUE_CYCLES: f64 = 25.0;

/// The ways in which one workload is run.
struct Ways {
    bare: Case,
    roomy: Case,
    hidden: Case,
    shown: Case,
    busy: Case,
    busy_shown: Case,
}

impl Ways {
    fn touch() -> Self {
        Self::new("-z", "time_mmap_touch 2G -z")
    }

    fn small_pages() -> Self {
        Self::new("-z --disable_thp", "time_mmap_touch 2G -z --disable_thp")
    }

    fn memcached() -> Self {
        Self::new("-m", "memcached 2G")
    }

    fn new(flags: &str, bare: &str) -> Self {
        let small =
            |experiment, more| case(SMALL_LAB, format!("{experiment} {GUEST} {flags}{more}"));
        Self {
            bare: case(ROOMY_LAB, format!("exp00010 {bare}")),
            roomy: case(ROOMY_LAB, format!("exp00000 {GUEST} {flags} --roomy")),
            hidden: small("exp00000", ""),
            shown: small("exp00000", " --disable_tsc"),
            busy: small("exp00009", ""),
            busy_shown: small("exp00009", " --disable_tsc"),
        }
    }
}

fn case(memory: Size, line: String) -> Case {
    let lab = Shape {
        memory,
        clock: LabClock::Counted,
        ..Shape::default()
    };
    Case { lab, line }
}

pub fn rows() -> Vec<Row> {
    let large = |row| Row {
        cost: Cost::Large,
        ..row
    };
    vec![
        against_roomy("touch-roomy", Ways::touch()),
        against_bare("touch-bare", Ways::touch()),
        exits(),
        timers(),
        far_memory(),
        against_roomy("memcached-roomy", Ways::memcached()),
        against_bare("memcached-bare", Ways::memcached()),
        against_idle("touch-busy", Ways::touch()),
        against_idle("memcached-busy", Ways::memcached()),
        large(against_roomy("4k-roomy", Ways::small_pages())),
        large(against_bare("4k-bare", Ways::small_pages())),
    ]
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
            Ok(runs[1].summary.guest_bytes as f64 / runs[1].summary.host_bytes as f64)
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

fn fault_check(lab: Size, flags: &str) -> Case {
    case(lab, format!("clock_check {GUEST} --faults{flags}"))
}

fn exits() -> Row {
    let cases = ["", " --disable_tsc"].map(|flags| fault_check(SMALL_LAB, flags));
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
    row("exits", cases.into(), figures)
}

fn timers() -> Row {
    let mut cases = exits().cases;
    cases.push(fault_check(ROOMY_LAB, " --roomy"));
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
    row("timers", cases, figures)
}

/// With the default link, a fault should take 23,276 ns.
fn far_memory() -> Row {
    let line = "exp00013 --gups -s 1G --op_count 200000 --local_pages 1000";
    let cases = ["", " --disable_tsc"].map(|flags| case(SMALL_LAB, format!("{line}{flags}")));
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
    row("far-memory", cases.into(), figures)
}

fn delay_over(run: &Completed, delay: fn(&Measured) -> Option<f64>) -> Result<f64> {
    let point = run.summary.listed::<Measured>(far_memory::FACT).pop();
    let over = point.and_then(|it| Some(percent_over(delay(&it)?, it.faults.delay_asked_ns)));
    over.with_context(|| format!("the run {} had no faults", run.stem))
}

fn percent_over(value: f64, reference: f64) -> f64 {
    (value / reference - 1.0) * 100.0
}

fn mean_over(run: &Completed, reference: &Completed) -> Result<f64> {
    let mean = |run| anyhow::Ok(fact(run, "timed_cycles")? / fact(run, "filled_bytes")?);
    Ok(percent_over(mean(run)?, mean(reference)?))
}

fn quantile_over(quantile: f64, run: &Completed, reference: &Completed) -> Result<f64> {
    let at = |run| times(run).map(|times| times.seconds_at(quantile));
    Ok(percent_over(at(run)?, at(reference)?))
}

fn cpuid_residue(run: &Completed) -> Result<f64> {
    Ok(run.summary.fidelity.residue_cycles as f64)
}

fn sleep_over(run: &Completed) -> Result<f64> {
    Ok(percent_over(fact(run, "faulting_sleep_seconds")?, 1.0))
}

fn interrupts_over(run: &Completed) -> Result<f64> {
    let (faulting, calm) = (fact(run, "faulting_timer_hz")?, fact(run, "calm_timer_hz")?);
    Ok(percent_over(faulting, calm))
}

fn work_over(run: &Completed, reference: &Completed) -> Result<f64> {
    let pages = |run| fact(run, "pages_touched_in_sleep");
    Ok(percent_over(pages(run)?, pages(reference)?))
}

fn times(run: &Completed) -> Result<Distribution> {
    let (input, remarks) = (
        Input::new(&run.stem, run.file("out")),
        &mut Remarks::default(),
    );
    match run.file(HistogramLine::EXTENSION).exists() {
        true => plotting::touch_times(&input, remarks),
        false => plotting::insertion_times(&input, remarks),
    }
}

/// Draws each workload's distributions over one another, beside the results of its first run.
pub fn draw(runs: &[(&Case, Completed)]) -> Result<()> {
    use plotting::Figure::{MemcachedCdf, TouchCdf};

    for (ways, figure, tail) in [
        (Ways::touch(), TouchCdf, Tail::CloseToOne),
        (Ways::small_pages(), TouchCdf, Tail::CloseToOne),
        (Ways::memcached(), MemcachedCdf, Tail::Linear),
    ] {
        let curves = [
            ("No guest", ways.bare),
            ("Roomy", ways.roomy),
            ("Overcommitted", ways.hidden),
            ("And the host busy", ways.busy),
            ("Not hidden", ways.shown),
        ];
        let inputs = Vec::from_iter(curves.into_iter().filter_map(|(label, wanted)| {
            let (_, run) = runs.iter().find(|(case, _)| **case == wanted)?;
            Some(Input::new(label, run.file("out")))
        }));
        if let [first, _, ..] = &inputs[..] {
            let path = first.file.with_extension("fidelity.png");
            figure.draw(&inputs, tail)?.0.save(&Output::new(&path)?)?;
            ui::note(format_args!("Figure: {}", path.display()));
        }
    }
    Ok(())
}
