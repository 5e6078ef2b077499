//! The applications that [instruments](crate::instruments) measure. Each has processes of its own.

pub mod builtin;
mod command;
mod mariadb;
mod server;
mod spec;
pub mod wrapper;
mod xz;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use formats::app::App;
use formats::ycsb;

use self::builtin::Builtin;
use self::command::Command;
use self::mariadb::Mariadb;
pub use self::server::Servers;
use self::xz::Xz;
use crate::instruments::trap::TrapOnExec;
use crate::procfs::Stats;
use crate::sink::Sink;
use crate::tsc;
use crate::ycsb::Report;

/// Some applications keep their processes from pass to pass. The rest start one for each pass.
pub trait Application {
    /// The processes that await the next pass, in the order of [`App::processes`].
    fn pids(&self) -> Vec<u32>;

    /// If each pass has a process of its own, starts the next one now and holds it back, so that
    /// it can be watched from its beginning.
    fn start_early(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes the data that all passes work on. `progress` may hear how many bytes are done.
    fn load(&mut self, _progress: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        Ok(())
    }

    /// Does the work once. `trap` is for a process that the pass starts.
    fn pass(&mut self, trap: Option<TrapOnExec>, sink: &mut Sink) -> Result<Pass>;

    /// What the chief process had resident in the last pass.
    fn resident_bytes(&self) -> Result<u64> {
        Stats::status(self.pids()[0])?.get("VmRSS")
    }

    /// Checks whatever the last pass could not check without being slowed.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct Pass {
    pub cycles: u64,
    pub operations: u64,
    /// The latencies of a server's requests.
    pub requests: Option<Report>,
}

impl Pass {
    fn new(cycles: u64, operations: u64) -> Self {
        Self {
            cycles,
            operations,
            requests: None,
        }
    }

    pub fn save_requests(&self, sink: &mut Sink) -> Result<()> {
        (self.requests.iter())
            .try_for_each(|report| sink.append(ycsb::EXTENSION, report.lines(tsc::khz())))
    }
}

/// `profiled` names the processes that have a CBMM profile.
pub fn start(app: &App, profiled: &[String]) -> Result<Box<dyn Application>> {
    Ok(match app {
        App::Command(program) => Box::new(Command::new(program.clone(), profiled)),
        App::Spec(spec) => Box::new(spec::command(spec, profiled)?),
        App::Xz { size, level } => Box::new(Xz::new(size.bytes(), *level, profiled)),
        App::Mariadb { size, transactions } => {
            Box::new(Mariadb::start(*size, *transactions, profiled)?)
        }
        App::Server { load, records } => Box::new(Servers::start(load, *records, 1, profiled)?),
        App::Mix { load, records } => Box::new(Servers::start_mix(load, *records, profiled)?),
        _ => Box::new(Builtin::start(app, profiled)?),
    })
}

/// A path that runs `program` as a process that is called `name`.
fn alias(program: impl AsRef<Path>, name: &str) -> Result<String> {
    let link = format!("/run/{name}");
    // An earlier size of a sweep may have made it.
    let _ = fs::remove_file(&link);
    symlink(program, &link)?;
    Ok(link)
}
