//! An application with most of its memory far away, at each of several settings.

use std::fs::File;

use anyhow::{Context, Result};
use formats::app::App;
use formats::far_memory::{
    Breakdown, FACT, FarMemory, Local, Measured, Neighbour, POLICY_MODULE, Point,
};
use formats::size::PAGE;

use super::system_wide::SystemWide;
use super::trap::dime::Instance;
use crate::apps::{self, Application, Pass, Servers};
use crate::sink::Sink;
use crate::tsc;

pub trait Emulator {
    /// Limits the processes' local memory.
    fn confine(&self, pids: &[u32], local_pages: u64, point: &Point) -> Result<()>;

    /// Makes one pass over the point's link, and then lifts the limit.
    fn measure(
        &self,
        app: &mut dyn Application,
        point: &Point,
        sink: &mut Sink,
    ) -> Result<(Pass, Breakdown)>;
}

pub fn run(settings: &FarMemory, sink: &mut Sink) -> Result<()> {
    let emulator: Box<dyn Emulator> = if settings.is_system_wide {
        Box::new(SystemWide::join(1 + u64::from(settings.beside.is_some()))?)
    } else {
        Box::new(Dime::new(settings)?)
    };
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
        emulator.confine(&app.pids(), local_pages, point)?;
        if keeps_processes {
            // Fills local memory, so that first touches do not hide its size.
            app.pass(None, sink)?;
        }
        let (pass, faults) = emulator.measure(&mut *app, point, sink)?;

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

struct Dime {
    instances: Vec<Instance>,
    beside: Option<Neighbour>,
    shared_link: bool,
}

impl Dime {
    fn new(settings: &FarMemory) -> Result<Self> {
        if settings.has_module {
            rustix::system::finit_module(File::open(POLICY_MODULE)?, c"", 0).context(
                "the kernel refuses the policy's module; its reason is in the .sim file",
            )?;
        }
        let ids = 0..=usize::from(settings.beside == Some(Neighbour::OwnInstance));
        Ok(Self {
            instances: (ids.map(|id| Instance::new(id, &settings.policy)))
                .collect::<Result<_>>()?,
            beside: settings.beside,
            shared_link: settings.shared_link,
        })
    }
}

impl Emulator for Dime {
    fn confine(&self, pids: &[u32], pages: u64, _: &Point) -> Result<()> {
        match self.beside {
            None => self.instances[0].admit(pids, pages),
            Some(Neighbour::SamePool) => self.instances[0].admit(pids, 2 * pages),
            Some(Neighbour::Unemulated | Neighbour::OwnInstance) => {
                (self.instances.iter().zip(pids))
                    .try_for_each(|(instance, &pid)| instance.admit(&[pid], pages))
            }
        }
    }

    fn measure(
        &self,
        app: &mut dyn Application,
        point: &Point,
        sink: &mut Sink,
    ) -> Result<(Pass, Breakdown)> {
        for instance in &self.instances {
            instance.link(point.latency_ns, point.bandwidth_bps, self.shared_link)?;
        }
        let first = &self.instances[0];
        let (trap, before) = (first.trap_on_exec()?, first.counts()?);
        let pass = app.pass(Some(trap), sink)?;
        let faults = first.counts()?.since(&before);
        self.instances.iter().try_for_each(Instance::release)?;
        Ok((pass, faults))
    }
}
