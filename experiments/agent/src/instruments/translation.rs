//! An application's TLB misses, and the time that it takes when they are not being counted.

use std::process;

use anyhow::{Result, ensure};
use formats::translation::{FACT, Measured, Method, Misses, PageSize, Translation};

use crate::apps::{self, Application};
use crate::instruments::allocation::History;
use crate::instruments::trap::badger::{self, Session};
use crate::instruments::walks::WalkCycles;
use crate::sink::Sink;

pub fn run(settings: &Translation, sink: &mut Sink) -> Result<()> {
    let method = choose_method(settings)?;
    let mut results = Vec::new();
    for &size in &settings.sizes {
        let mut app = apps::start(&settings.app.clone().with_size(size), &[])?;
        let pid = app.pids().first().copied();

        let mut load =
            |app: &mut dyn Application| app.load(&mut |done| sink.progress(done, size.bytes()));

        // A command is timed with its files cached, and the others before their huge pages are split.
        let (history, misses) = match pid {
            Some(pid) => (History::during(pid, || load(&mut *app))?, None),
            None => {
                load(&mut *app)?;
                let misses = count(&mut *app, method, settings, sink)?;
                app.start_early()?;
                let history = History::during(app.pids()[0], || app.pass(None, sink))?;
                (history, Some(misses))
            }
        };
        // A command inherits its counters from this process.
        let walks = WalkCycles::start(pid.unwrap_or_else(process::id))?;
        let pass = app.pass(None, sink)?;
        let walk_cycles = walks.map(WalkCycles::finish).transpose()?;
        let allocation = history.finish();

        results.push(Measured {
            bytes: pid.map_or_else(|| app.resident_bytes(), |_| Ok(size.bytes()))?,
            operations: pass.operations,
            page_size: settings.page_size,
            method,
            misses: misses.map_or_else(|| count(&mut *app, method, settings, sink), Ok)?,
            cycles: pass.cycles,
            walk_cycles,
            assumed_miss_cycles: settings.miss_cycles,
            allocation,
        });
        sink.fact(FACT, serde_json::to_value(&results)?)?;
        app.check()?;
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
    app: &mut dyn Application,
    method: Method,
    settings: &Translation,
    sink: &mut Sink,
) -> Result<[Misses; 3]> {
    let mut trapped = |method, page_sizes: &[PageSize], misses: &mut [Misses; 3]| {
        let session = Session::new(method, settings.segment)?;
        session.shape(settings.tlbs)?;
        session.admit(&app.pids())?;
        let pass = app.pass(Some(session.trap_on_exec()?), sink)?;
        for &page_size in page_sizes {
            misses[page_size as usize] = session.misses(page_size)?;
        }
        pass.save_requests(sink)
    };
    let mut misses = Default::default();
    trapped(Method::Model, &PageSize::ALL, &mut misses)?;
    if method == Method::Poison {
        trapped(method, &[PageSize::Small], &mut misses)?;
    }
    Ok(misses)
}
