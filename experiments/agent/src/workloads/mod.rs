//! The workloads. They need no guest, only a [`Sink`].

mod drift;
mod faults;
mod integrity;
mod locality;
mod memcached;
mod time_loop;
mod touch;

use anyhow::Result;
use formats::message::Run;
use formats::workload::Workload;

use crate::sink::Sink;

pub fn run(run: &Run, sink: &mut Sink) -> Result<()> {
    let result = match &run.workload {
        Workload::Touch(settings) => touch::run(settings, sink),
        Workload::Memcached(settings) => memcached::run(settings, run.tsc_khz, sink),
        Workload::Integrity(settings) => integrity::run(settings, sink),
        Workload::TimeLoop(settings) => time_loop::run(settings, sink),
        Workload::Locality(settings) => locality::run(settings, sink),
        Workload::Faults(settings) => faults::run(settings, run.tsc_khz, sink),
        Workload::Drift(settings) => drift::run(settings, run.tsc_khz, sink),
    };
    result.and(sink.flush())
}
