//! A subject's TLB misses, and the time that it takes when they are not being counted.

use std::process;

use anyhow::{Result, ensure};
use formats::translation::{FACT, Measured, Method, Misses, PageSize, Translation};

use crate::sink::Sink;
use crate::subjects::{self, Subject};
use crate::trap::badger::{self, Session};
use crate::walks::WalkCycles;

pub fn run(settings: &Translation, tsc_khz: u64, sink: &mut Sink) -> Result<()> {
    let method = choose_method(settings)?;
    let mut results = Vec::new();
    for &size in &settings.sizes {
        let mut subject = subjects::make(&settings.subject, size, tsc_khz, sink)?;
        let pid = subject.pids().first().copied();

        // A command is timed with its files cached, and the others before their huge pages are split.
        let mut misses = None;
        if pid.is_none() {
            misses = Some(count(&mut *subject, method, settings, sink)?);
        }
        let walks = WalkCycles::start(pid.unwrap_or(process::id()))?;
        let pass = subject.pass(None, sink)?;
        let walk_cycles = walks.map(WalkCycles::finish).transpose()?;

        results.push(Measured {
            bytes: pid.map_or_else(|| subject.resident_bytes(), |_| Ok(size.bytes()))?,
            operations: pass.operations,
            page_size: settings.page_size,
            method,
            misses: misses.map_or_else(|| count(&mut *subject, method, settings, sink), Ok)?,
            cycles: pass.cycles,
            walk_cycles,
            assumed_miss_cycles: settings.miss_cycles,
        });
        sink.fact(FACT, serde_json::to_value(&results)?)?;
        subject.check()?;
    }
    Ok(())
}

fn choose_method(settings: &Translation) -> Result<Method> {
    if settings.method == Some(Method::Model) {
        return Ok(Method::Model);
    }
    let best = badger::self_check()?;
    ensure!(
        settings.method.is_none_or(|asked| asked == best),
        "poisoned entries fail their self-check on this processor; use --method model"
    );
    Ok(best)
}

fn count(
    subject: &mut dyn Subject,
    method: Method,
    settings: &Translation,
    sink: &mut Sink,
) -> Result<[Misses; 3]> {
    let mut trapped = |method, page_sizes: &[PageSize], misses: &mut [Misses; 3]| {
        let session = Session::new(method, settings.segment)?;
        session.shape(settings.tlbs)?;
        session.admit(&subject.pids())?;
        subject.pass(Some(session.ticket()?), sink)?;
        for &page_size in page_sizes {
            misses[page_size as usize] = session.misses(page_size)?;
        }
        anyhow::Ok(())
    };
    let mut misses = Default::default();
    trapped(Method::Model, &PageSize::ALL, &mut misses)?;
    if method == Method::Poison {
        trapped(method, &[PageSize::Small], &mut misses)?;
    }
    Ok(misses)
}
