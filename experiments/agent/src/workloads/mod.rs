//! The workloads. They need no guest, only a [`Sink`].

mod insertions;
mod pressure;
pub mod program;

use anyhow::Result;
use formats::message::Run;
use formats::workload::Workload;

use crate::instruments::{far_memory, policy, translation};
use crate::sink::Sink;
use crate::tsc;

pub fn run(run: &Run, sink: &mut Sink) -> Result<()> {
    tsc::set_khz(run.tsc_khz);
    if (run.monitors.iter()).any(|monitor| monitor.extension == "out") {
        sink.yield_out();
    }
    perform(&run.workload, sink).and(sink.flush())
}

/// Declares each built-in workload's module, and the function that chooses among them.
macro_rules! declare_modules {
    ($($variant:ident($settings:ty) in $module:ident,)*) => {
        $(pub mod $module;)*

        fn perform(workload: &Workload, sink: &mut Sink) -> Result<()> {
            match workload {
                $(Workload::$variant(settings) => $module::run(settings, sink),)*
                Workload::UnderPressure { workload } => pressure::run(workload, sink),
                Workload::Prepare(settings) => program::prepare(settings, sink),
                Workload::Program(settings) => program::run(settings, sink),
                Workload::Collect { paths } => program::collect(paths, sink),
                Workload::FarMemory(settings) => far_memory::run(settings, sink),
                Workload::Translation(settings) => translation::run(settings, sink),
                Workload::Policy(settings) => policy::run(settings, sink),
            }
        }
    };
}
formats::built_in_workloads!(declare_modules);
