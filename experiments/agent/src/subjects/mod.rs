//! Work that can be done again and again, with and without a trap on its pages.

mod command;
mod graph500;
mod gups;
mod server;

use std::process;

use anyhow::Result;
use formats::Size;
use formats::subject;

pub use server::Servers;

use crate::procfs::Counters;
use crate::sink::Sink;
use crate::trap::Ticket;
use crate::workloads::cg;

pub trait Subject {
    /// The processes to trap. A command has none, and takes a ticket.
    fn pids(&self) -> Vec<u32> {
        vec![process::id()]
    }

    fn pass(&mut self, ticket: Option<Ticket>, sink: &mut Sink) -> Result<Pass>;

    /// After a pass.
    fn resident_bytes(&self) -> Result<u64> {
        Counters::read(&format!("/proc/{}/status", self.pids()[0]))?.get("VmRSS")
    }

    /// Whatever would disturb a pass, were it checked there.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct Pass {
    pub cycles: u64,
    pub operations: u64,
    /// The 99th percentile, if each operation was timed.
    pub tail_cycles: Option<u64>,
}

impl Pass {
    /// `work` returns its number of operations.
    pub fn of(work: impl FnOnce() -> Result<u64>) -> Result<Pass> {
        let start = crate::tsc::now();
        let operations = work()?;
        Ok(Pass {
            cycles: crate::tsc::since(start),
            operations,
            tail_cycles: None,
        })
    }
}

/// A built-in subject comes back with its memory touched.
pub fn make(
    subject: &subject::Subject,
    size: Size,
    tsc_khz: u64,
    sink: &mut Sink,
) -> Result<Box<dyn Subject>> {
    use subject::Subject::{Cg, Command, Graph500, Gups, Server};
    Ok(match subject {
        Command(program) => Box::new(command::Command::new(program, tsc_khz)),
        Gups { updates } => Box::new(gups::Gups::new(size, *updates)?),
        Graph500 => Box::new(graph500::Graph::new(size)?),
        Cg => Box::new(cg::Iteration::new(size)?),
        Server(load) => Box::new(Servers::new(load, size, 1, tsc_khz, sink)?),
    })
}
