//! A subject with most of its memory far away, at each of several settings.

use anyhow::Result;
use formats::far_memory::{FACT, FarMemory, Local, Measured, Neighbour, Point};
use formats::size::PAGE;
use formats::subject;

use crate::sink::Sink;
use crate::subjects::{self, Pass, Servers, Subject};
use crate::trap::dime::Instance;
use crate::tsc;

pub fn run(settings: &FarMemory, tsc_khz: u64, sink: &mut Sink) -> Result<()> {
    let ids = 0..=usize::from(settings.beside == Some(Neighbour::OwnInstance));
    let instances = ids.map(|id| Instance::new(id, &settings.policy));
    let instances = instances.collect::<Result<Vec<_>>>()?;
    let mut subject = match (&settings.subject, settings.beside) {
        (subject::Subject::Server(load), Some(_)) => {
            Box::new(Servers::new(load, settings.size, 2, tsc_khz, sink)?)
        }
        (subject, _) => subjects::make(subject, settings.size, tsc_khz, sink)?,
    };

    let needs_size = (settings.points.iter()).any(|it| matches!(it.local, Local::Percent(_)));
    let is_built_in = !subject.pids().is_empty();
    let all_local = (is_built_in || needs_size).then(|| subject.pass(None, sink));
    let all_local = all_local.transpose()?;
    let resident_pages = subject.resident_bytes()? / PAGE;

    let seconds = |cycles| tsc::duration(cycles, tsc_khz).as_secs_f64();
    let mut results = Vec::new();
    for point in &settings.points {
        let local_pages = pages(point.local, resident_pages);
        admit(&instances, &subject.pids(), local_pages, settings.beside)?;
        if is_built_in {
            // Fills local memory, so that first touches do not hide its size.
            subject.pass(None, sink)?;
        }
        let (pass, measured) = measure(&mut *subject, &instances, point, settings, sink)?;
        results.push(Measured {
            local_pages,
            seconds: seconds(pass.cycles),
            local_seconds: all_local.as_ref().map(|pass| seconds(pass.cycles)),
            tail_seconds: pass.tail_cycles.map(seconds),
            ..measured
        });
        sink.fact(FACT, serde_json::to_value(&results)?)?;
        subject.check()?;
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

fn measure(
    subject: &mut dyn Subject,
    instances: &[Instance],
    point: &Point,
    settings: &FarMemory,
    sink: &mut Sink,
) -> Result<(Pass, Measured)> {
    for instance in instances {
        instance.link(point.latency_ns, point.bandwidth_bps, settings.shared_link)?;
    }
    let (ticket, before) = (instances[0].ticket()?, instances[0].counts()?);
    let pass = subject.pass(Some(ticket), sink)?;
    let measured = Measured {
        latency_ns: point.latency_ns,
        bandwidth_bps: point.bandwidth_bps,
        faults: instances[0].counts()?.since(&before),
        operations: pass.operations,
        ..Measured::default()
    };
    instances.iter().try_for_each(Instance::release)?;
    Ok((pass, measured))
}
