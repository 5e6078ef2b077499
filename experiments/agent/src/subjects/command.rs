//! The user's command. Only its first trapped pass is shown; the rest go to the log.

use anyhow::Result;
use formats::program::Program;

use super::{Pass, Subject};
use crate::sink::Sink;
use crate::trap::Ticket;
use crate::workloads::program;

pub struct Command {
    program: Program,
    tsc_khz: u64,
    has_been_shown: bool,
    resident_bytes: u64,
}

impl Command {
    pub fn new(program: &Program, tsc_khz: u64) -> Self {
        Self {
            program: program.clone(),
            tsc_khz,
            has_been_shown: false,
            resident_bytes: 0,
        }
    }
}

impl Subject for Command {
    fn pids(&self) -> Vec<u32> {
        Vec::new()
    }

    fn pass(&mut self, ticket: Option<Ticket>, sink: &mut Sink) -> Result<Pass> {
        let mut command = program::command(&self.program.words, &self.program.env);
        let is_shown = ticket.is_some() && !self.has_been_shown;
        if let Some(ticket) = ticket {
            ticket.hand_to(&mut command);
        }
        let ended = match is_shown {
            true => program::show(&self.program, command, self.tsc_khz, sink)?,
            false => program::log(&self.program, command, sink)?,
        };
        self.has_been_shown |= is_shown;
        self.resident_bytes = ended.usage.ru_maxrss.cast_unsigned() * 1024;
        Ok(Pass {
            cycles: ended.cycles,
            operations: 1,
            tail_cycles: None,
        })
    }

    fn resident_bytes(&self) -> Result<u64> {
        Ok(self.resident_bytes)
    }
}
