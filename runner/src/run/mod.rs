//! `runner run` and `runner shell`: the user's own programs, on the harness of the experiments.

mod file;
mod inputs;
mod settings;
mod variable;

use std::io::{self, IsTerminal};

use anyhow::Result;
use formats::job::Job;
use serde::Serialize;

use crate::error::usage;
use crate::harness::{Design, Experiment};
use crate::remote::Host;
use file::ExperimentFile;
pub use inputs::{Copied, send, supply};
pub use settings::Settings;
use variable::Variable;

#[derive(clap::Args, Serialize)]
pub struct Run {
    #[command(flatten)]
    #[serde(flatten)]
    guest: Described,

    /// The program and its arguments. It starts in /root, with no input.
    #[arg(last = true, required_unless_present = "file")]
    command: Vec<String>,
}

#[derive(clap::Args, Serialize)]
pub struct Shell {
    #[command(flatten)]
    #[serde(flatten)]
    guest: Described,

    /// What to run on the terminal [default: bash].
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(clap::Args, Serialize)]
struct Described {
    /// An experiment file. Flags override its single values, and add to its lists.
    #[arg(long, value_name = "EXPERIMENT.toml", value_parser = ExperimentFile::read)]
    file: Option<ExperimentFile>,

    #[command(flatten)]
    #[serde(flatten)]
    flags: Settings,
}

impl Described {
    fn settings(&self, command: &[String]) -> Settings {
        let mut settings = self.flags.clone();
        settings.command = command.into();
        match &self.file {
            Some(file) => settings.over(file.settings.clone()),
            None => settings,
        }
    }
}

/// What `run` and `shell` differ in.
trait Own: clap::Args + Serialize {
    fn settings(&self) -> Settings;
}

impl Own for Run {
    fn settings(&self) -> Settings {
        self.guest.settings(&self.command)
    }
}

impl Own for Shell {
    fn settings(&self) -> Settings {
        let mut settings = match self.command.is_empty() {
            true => self.guest.settings(&["bash".into()]),
            false => self.guest.settings(&self.command),
        };
        let term = std::env::var("TERM").ok();
        let term = term.filter(|_| io::stdout().is_terminal());
        (settings.env).insert(0, Variable::given("TERM", term.unwrap_or("dumb".into())));
        settings.terminal = true;
        settings
    }
}

impl<T: Own> Experiment for T {
    const NUMBER: Option<u32> = None;

    fn design(&self) -> Design {
        self.settings().design()
    }

    fn refine(&self, job: &mut Job) -> Result<()> {
        let settings = self.settings();
        if settings.command.is_empty() {
            return Err(usage(
                "there is nothing to run; give the file a `command`, or put one after --",
            ));
        }
        settings.refine(job).map_err(usage)
    }

    fn supply(&self, host: &Host, job: &mut Job) -> Result<()> {
        supply(&self.settings(), host, job)
    }
}
