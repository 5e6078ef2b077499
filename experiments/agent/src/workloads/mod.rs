//! The workloads. They need no guest, only a [`Sink`].

mod integrity;
mod memcached;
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
    };
    result.and(sink.flush())
}
