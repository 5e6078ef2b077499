//! An application with most of its memory far away, at each of several settings.

use anyhow::Result;
use formats::app::App;
use formats::far_memory::{FACT, FarMemory, Local, Measured, Neighbour};
use formats::size::PAGE;

use crate::apps::{self, Servers};
use crate::instruments::trap::dime::Instance;
use crate::sink::Sink;
use crate::tsc;

pub fn run(settings: &FarMemory, sink: &mut Sink) -> Result<()> {
    let ids = 0..=usize::from(settings.beside == Some(Neighbour::OwnInstance));
    let instances = ids.map(|id| Instance::new(id, &settings.policy));
    let instances = instances.collect::<Result<Vec<_>>>()?;
    let mut app = match &settings.app {
        App::Server { load, records } if settings.beside.is_some() => {
            Box::new(Servers::start(load, *records, 2, &[])?)
        }
        app => apps::start(app, &[])?,
    };
    app.load(&mut |done| sink.progress(done, settings.size.bytes()))?;

    let needs_size = (settings.points.iter()).any(|point| matches!(point.local, Local::Percent(_)));
    let keeps_processes = !app.pids().is_empty();
    let all_local = (keeps_processes || needs_size).then(|| app.pass(None, sink));
    let all_local = all_local.transpose()?;
    let resident_pages = app.resident_bytes()? / PAGE;

    let seconds = |cycles| tsc::duration(cycles).as_secs_f64();
    let mut results = Vec::new();
    for point in &settings.points {
        let local_pages = pages(point.local, resident_pages);
        admit(&instances, &app.pids(), local_pages, settings.beside)?;
        if keeps_processes {
            // Fills local memory, so that first touches do not hide its size.
            app.pass(None, sink)?;
        }
        for instance in &instances {
            instance.link(point.latency_ns, point.bandwidth_bps, settings.shared_link)?;
        }
        let (trap, before) = (instances[0].trap_on_exec()?, instances[0].counts()?);
        let pass = app.pass(Some(trap), sink)?;
        let faults = instances[0].counts()?.since(&before);
        instances.iter().try_for_each(Instance::release)?;

        pass.save_requests(sink)?;
        results.push(Measured {
            local_pages,
            latency_ns: point.latency_ns,
            bandwidth_bps: point.bandwidth_bps,
            faults,
            seconds: seconds(pass.cycles),
            local_seconds: all_local.as_ref().map(|pass| seconds(pass.cycles)),
            operations: pass.operations,
            tail_seconds: (pass.requests)
                .map(|report| seconds(report.all().value_at_quantile(0.99))),
        });
        sink.fact(FACT, serde_json::to_value(&results)?)?;
        app.check()?;
    }
    Ok(())
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn pages(local: Local, resident_pages: u64) -> u64 {
    match local {
        Local::Pages(pages) => pages,
        Local::Percent(percent) => ((resident_pages as f64 * percent / 100.0) as u64).max(1),
    }
}

fn admit(
    instances: &[Instance],
    pids: &[u32],
    pages: u64,
    beside: Option<Neighbour>,
) -> Result<()> {
    match beside {
        None => instances[0].admit(pids, pages),
        Some(Neighbour::SamePool) => instances[0].admit(pids, 2 * pages),
        Some(Neighbour::Unemulated | Neighbour::OwnInstance) => (instances.iter().zip(pids))
            .try_for_each(|(instance, &pid)| instance.admit(&[pid], pages)),
    }
}
