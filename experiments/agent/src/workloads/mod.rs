//! The workloads. They need no guest, only a [`Sink`].

pub mod cg;
mod compaction;
mod drift;
mod far_memory;
mod faults;
mod insertions;
mod integrity;
mod locality;
pub mod matrix;
mod mem_init;
mod memcached;
pub mod memhog;
mod mix;
mod pressure;
pub mod program;
mod redis;
mod time_loop;
mod touch;
mod translation;

use anyhow::Result;
use formats::message::Run;
use formats::workload::Workload;

use crate::policy;
use crate::sink::Sink;

pub fn run(run: &Run, sink: &mut Sink) -> Result<()> {
    if run
        .monitors
        .iter()
        .any(|monitor| monitor.extension == "out")
    {
        sink.yield_out();
    }
    perform(&run.workload, run, sink).and(sink.flush())
}

fn perform(workload: &Workload, run: &Run, sink: &mut Sink) -> Result<()> {
    match workload {
        Workload::Redis(settings) => redis::run(settings, run.tsc_khz, sink),
        Workload::Matrix(settings) => matrix::run(settings, sink),
        Workload::Cg(settings) => cg::run(settings, sink),
        Workload::Memhog(settings) => memhog::run(settings, sink),
        Workload::Mix(settings) => mix::run(settings, run.tsc_khz, sink),
        Workload::Compaction(settings) => compaction::run(settings, sink),
        Workload::UnderPressure { workload } => {
            pressure::run(|sink| perform(workload, run, sink), sink)
        }
        Workload::MemInit(settings) => mem_init::run(settings, sink),
        Workload::Touch(settings) => touch::run(settings, sink),
        Workload::Memcached(settings) => memcached::run(settings, run.tsc_khz, sink),
        Workload::Integrity(settings) => integrity::run(settings, sink),
        Workload::TimeLoop(settings) => time_loop::run(settings, sink),
        Workload::Locality(settings) => locality::run(settings, sink),
        Workload::Faults(settings) => faults::run(settings, run.tsc_khz, sink),
        Workload::Drift(settings) => drift::run(settings, run.tsc_khz, sink),
        Workload::Prepare(settings) => program::prepare(settings, sink),
        Workload::Program(settings) => program::run(settings, run.tsc_khz, sink),
        Workload::Collect { paths } => program::collect(paths, sink),
        Workload::FarMemory(settings) => far_memory::run(settings, run.tsc_khz, sink),
        Workload::Policy(study) => policy::run(study, run.tsc_khz, sink),
        Workload::Translation(settings) => translation::run(settings, run.tsc_khz, sink),
    }
}
