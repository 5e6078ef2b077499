//! `runner run` and `runner shell`: the user's own programs.

mod args;
mod file;
mod variable;

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use formats::Size;
use formats::node::Node;
use formats::program::{Input, Program};
use formats::workload::Workload;
use serde::{Deserialize, Serialize};
use serde_json::to_value;

pub use args::CommandArgs;
pub use file::ExperimentFile;
pub use variable::Variable;

use super::{Experiment, Id};
use crate::spec::{GuestArgs, Name, Options, RunSpec};

#[derive(Default, clap::Args, Serialize, Deserialize)]
pub struct Run {
    #[command(flatten)]
    #[serde(flatten)]
    args: FileAndFlags,

    /// Pass our standard input on to the command, which otherwise has none.
    #[arg(short = 'i', long, conflicts_with = "detach")]
    #[serde(default)]
    stdin: bool,

    /// The program and its arguments. It starts in /root.
    #[arg(last = true, required_unless_present = "file")]
    command: Vec<String>,
}

#[derive(Default, clap::Args, Serialize, Deserialize)]
pub struct Shell {
    #[command(flatten)]
    #[serde(flatten)]
    args: FileAndFlags,

    /// What to run on the terminal [default: bash].
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Default, clap::Args, Serialize, Deserialize)]
struct FileAndFlags {
    /// An experiment file. Flags override its single values, and add to its lists.
    #[arg(long, value_name = "EXPERIMENT.toml", value_parser = ExperimentFile::read)]
    file: Option<ExperimentFile>,

    #[command(flatten)]
    #[serde(flatten)]
    flags: CommandArgs,
}

impl FileAndFlags {
    fn merged(&self, command: Vec<String>) -> CommandArgs {
        let flags = CommandArgs {
            command,
            ..self.flags.clone()
        };
        match &self.file {
            Some(file) => flags.over(file.args.clone()),
            None => flags,
        }
    }
}

impl Run {
    pub fn new(shape: GuestArgs, command: &[&str]) -> Self {
        let mut run = Self::default();
        run.args.flags.shape = shape;
        run.command = command.iter().map(ToString::to_string).collect();
        run
    }

    /// The file's experiment in a guest of `size`. Any nodes keep their proportions.
    pub fn resized(file: &ExperimentFile, size: Size) -> Self {
        let mut run = Self::default();
        let flags = &mut run.args.flags;
        flags.nodes = Node::resized(&file.args.nodes, size);
        flags.shape.vm_size = flags.nodes.is_empty().then_some(size);
        run.args.file = Some(file.clone());
        run
    }

    pub fn with_variable(mut self, name: &str, value: impl ToString) -> Self {
        self.args.flags.env.push(Variable::given(name, value));
        self
    }
}

impl Experiment for Run {
    const ID: Id = Id::Workloads(&["run"]);
    const EXAMPLES: &[&str] = &[
        "run lab sim --vm_size 1T -- free -h",
        "run lab sim -v 64 -C 2 --copy bench --collect report.csv -- ./bench --all",
        "run lab sim --file examples/pgbench.toml",
    ];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let args = self.args.merged(self.command.clone());
        ensure!(
            !args.command.is_empty(),
            "there is nothing to run; give the file a `command`, or put one after --"
        );
        let input = if self.stdin { Input::Pipe } else { Input::None };
        args.describe(Name::workload("run"), options, |program| {
            Workload::Program(Program { input, ..program })
        })
    }
}

impl Shell {
    pub fn new(shape: GuestArgs) -> Self {
        let mut shell = Self::default();
        shell.args.flags.shape = shape;
        shell
    }
}

impl Experiment for Shell {
    const ID: Id = Id::Workloads(&["shell"]);
    const EXAMPLES: &[&str] = &["shell lab sim --vm_size 1T --package numactl"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let command = if self.command.is_empty() {
            vec!["bash".into()]
        } else {
            self.command.clone()
        };
        let mut args = self.args.merged(command);
        args.env.insert(0, terminal_variable());
        let on_terminal = |program| {
            Workload::Program(Program {
                input: Input::Terminal,
                ..program
            })
        };
        let mut spec = args.describe(Name::workload("shell"), options, on_terminal)?;
        spec.may_join =
            to_value((&self.args, options))? == to_value(<(FileAndFlags, Options)>::default())?;
        Ok(spec)
    }
}

/// `TERM`, for a program that gets our terminal.
pub fn terminal_variable() -> Variable {
    let term = std::env::var("TERM")
        .ok()
        .filter(|_| io::stdout().is_terminal());
    Variable::given("TERM", term.unwrap_or("dumb".into()))
}
