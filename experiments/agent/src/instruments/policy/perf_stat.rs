//! A process's page walks, cycles and faults, as `perf stat` would print them.

use std::time::Instant;

use anyhow::Result;

use super::process::Process;
use crate::instruments::perf::{Counter, Event, Mode};
use crate::instruments::walks;
use crate::monitors::Sampler;
use crate::sink::Sink;

const MODES: [(&str, Mode); 3] = [("", Mode::Both), (":u", Mode::User), (":k", Mode::Kernel)];

pub struct PerfStat {
    /// An event that the machine lacks has only its name.
    named: Vec<(String, Option<Counter>)>,
    start: Instant,
}

impl PerfStat {
    pub fn start(process: Process) -> Result<Self> {
        let walks = walks::events();
        let cycles = |index: usize| walks.as_ref().map(|events| events.cycles[index]);
        let count = |index: usize| walks.as_ref().map(|events| events.walks[index]);
        let events = [
            ("dtlb_load_misses.walk_active", cycles(0)),
            ("dtlb_store_misses.walk_active", cycles(1)),
            ("dtlb_load_misses.walk_completed", count(0)),
            ("dtlb_store_misses.walk_completed", count(1)),
            ("cycles", Some(Event::CYCLES)),
            ("instructions", Some(Event::INSTRUCTIONS)),
            ("faults", Some(Event::FAULTS)),
            ("migrations", Some(Event::MIGRATIONS)),
            ("context-switches", Some(Event::CONTEXT_SWITCHES)),
        ];
        let mut named = Vec::new();
        for (name, event) in events {
            for (suffix, mode) in MODES {
                let counter = event.map(|event| Counter::start(event, mode, process.0));
                named.push((format!("{name}{suffix}"), counter.transpose()?.flatten()));
            }
        }
        let start = Instant::now();
        Ok(Self { named, start })
    }
}

impl Sampler for PerfStat {
    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        let (seconds, mut missing) = (self.start.elapsed().as_secs_f64(), Vec::new());
        for (name, counter) in &self.named {
            let count = match counter.as_ref().map(Counter::read).transpose()? {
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
}
