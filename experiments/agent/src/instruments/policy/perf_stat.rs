//! A process's page walks, cycles and faults, as `perf stat` would print them.

use std::time::Instant;

use anyhow::Result;
use perf_event::Builder;
use perf_event::events::{Hardware, Raw, Software};

use super::process::Process;
use crate::instruments::perf::{Counter, Mode};
use crate::instruments::walks;
use crate::monitors::Sampler;
use crate::sink::Sink;

const MODES: [(&str, Mode); 3] = [("", Mode::Both), (":u", Mode::User), (":k", Mode::Kernel)];

pub fn start(process: Process) -> Result<Sampler> {
    let walks = walks::events();
    let raw = |code| Builder::new(Raw::new(code));
    let cycles = |index: usize| walks.as_ref().map(|events| raw(events.cycles[index]));
    let count = |index: usize| walks.as_ref().map(|events| raw(events.walks[index]));
    let hardware = |event: Hardware| Some(Builder::new(event));
    let software = |event: Software| Some(Builder::new(event));
    let mut named = Vec::new();
    for (name, event) in [
        ("dtlb_load_misses.walk_active", cycles(0)),
        ("dtlb_store_misses.walk_active", cycles(1)),
        ("dtlb_load_misses.walk_completed", count(0)),
        ("dtlb_store_misses.walk_completed", count(1)),
        ("cycles", hardware(Hardware::CPU_CYCLES)),
        ("instructions", hardware(Hardware::INSTRUCTIONS)),
        ("faults", software(Software::PAGE_FAULTS)),
        ("migrations", software(Software::CPU_MIGRATIONS)),
        ("context-switches", software(Software::CONTEXT_SWITCHES)),
    ] {
        for (suffix, mode) in MODES {
            let counter = event.clone().map(|it| Counter::start(it, mode, process.0));
            named.push((format!("{name}{suffix}"), counter.transpose()?.flatten()));
        }
    }
    let start = Instant::now();
    Ok(Sampler::new(None, move |sink, _| {
        report(&mut named, start, sink)
    }))
}

/// An event that the machine lacks has only its name.
fn report(named: &mut [(String, Option<Counter>)], start: Instant, sink: &mut Sink) -> Result<()> {
    let (seconds, mut missing) = (start.elapsed().as_secs_f64(), Vec::new());
    for (name, counter) in named {
        let count = match counter.as_mut().map(Counter::read).transpose()? {
            Some(Some(count)) => count.to_string(),
            Some(None) => "<not counted>".into(),
            None => "<not supported>".into(),
        };
        missing.extend((count.starts_with('<') && !name.contains(':')).then_some(&**name));
        sink.append("mmu", [format!("{count:>20}      {name}")])?;
    }
    if !missing.is_empty() {
        let names = missing.join(", ");
        sink.warn(format!(
            "this machine did not count {names}; .mmu has no values for them"
        ))?;
    }
    sink.append("mmu", [format!("\n{seconds:>20.9} seconds time elapsed")])
}
