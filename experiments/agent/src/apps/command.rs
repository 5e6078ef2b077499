//! A program that runs from start to end in each pass. The output of its first measured pass is
//! shown, and the rest goes to the log.

use std::process::{self, Stdio};

use anyhow::Result;
use formats::program::Program;

use super::{Application, Pass, wrapper};
use crate::instruments::trap::TrapOnExec;
use crate::sink::Sink;
use crate::workloads::program::{self, Process};

/// A shell that becomes its arguments once it is given a line.
const GATE: [&str; 3] = ["-c", r#"read line; exec "$@" </dev/null"#, "sh"];

pub struct Command {
    program: Program,
    /// The process's name, if it has a profile.
    profile: Option<String>,
    /// Changes the usual surroundings of a user's command.
    pub adjust: Box<dyn Fn(&mut process::Command)>,
    held: Option<Process>,
    has_been_shown: bool,
    resident_bytes: u64,
}

impl Command {
    pub fn new(program: Program, profiled: &[String]) -> Self {
        Self {
            program,
            profile: profiled.first().cloned(),
            adjust: Box::new(|_| ()),
            held: None,
            has_been_shown: false,
            resident_bytes: 0,
        }
    }

    fn command(&self, program: &str) -> process::Command {
        let mut command = wrapper::command(program, self.profile.as_deref());
        program::surround(&mut command, &self.program.env);
        (self.adjust)(&mut command);
        command
    }
}

impl Application for Command {
    fn pids(&self) -> Vec<u32> {
        self.held.iter().map(Process::id).collect()
    }

    fn start_early(&mut self) -> Result<()> {
        let mut gate = self.command("/bin/sh");
        (gate.args(GATE).args(&self.program.words)).stdin(Stdio::piped());
        self.held = Some(Process::piped(gate)?);
        Ok(())
    }

    fn pass(&mut self, trap: Option<TrapOnExec>, sink: &mut Sink) -> Result<Pass> {
        let is_shown = (trap.is_some() || self.held.is_some()) && !self.has_been_shown;
        let mut command = self.command(&self.program.words[0]);
        command.args(&self.program.words[1..]);
        if let Some(trap) = trap {
            trap.apply_to(&mut command);
        }
        let start = || match self.held.take() {
            Some(process) => Ok(process.release()),
            None => Process::piped(command),
        };
        let ended = if is_shown {
            program::show(&self.program, start, sink)?
        } else {
            program::log(&self.program, start(), sink)?
        };
        self.has_been_shown |= is_shown;
        self.resident_bytes = ended.usage.ru_maxrss.cast_unsigned() * 1024;
        Ok(Pass::new(ended.cycles, 1))
    }

    fn resident_bytes(&self) -> Result<u64> {
        Ok(self.resident_bytes)
    }
}
