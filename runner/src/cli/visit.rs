//! `runner exec` and `runner gdb`.

use anyhow::Result;
use formats::program::{Input, Program};

use crate::exec::visit::{self, Visit};
use crate::exp::run::{Variable, terminal_variable};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    target: Target,

    /// The run's name, or the id that ends it [default: the host's latest run].
    run: Option<String>,
}

impl Selection {
    fn name(&self) -> &str {
        self.run.as_deref().unwrap_or_default()
    }
}

#[derive(clap::Args)]
pub struct Exec {
    #[command(flatten)]
    selection: Selection,

    /// Pass our standard input on to the command.
    #[arg(short = 'i', long)]
    stdin: bool,

    /// Give the command a terminal.
    #[arg(short, long)]
    tty: bool,

    /// A variable for the command; with no value, ours. May be repeated.
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<Variable>,

    /// The program and its arguments. It starts in /root.
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Exec {
    pub fn run(self) -> Result<()> {
        let guest = Visit::require(&self.selection.target, self.selection.name())?;
        let variables = self.tty.then(terminal_variable).into_iter().chain(self.env);
        guest.exec(&Program {
            env: variables.map(|it| (it.name, it.value)).collect(),
            input: match (self.tty, self.stdin) {
                (true, _) => Input::Terminal,
                (_, true) => Input::Pipe,
                _ => Input::None,
            },
            ..Program::new(self.command)
        })
    }
}

#[derive(clap::Args)]
pub struct Gdb {
    #[command(flatten)]
    selection: Selection,

    /// The port of 127.0.0.1 to listen on.
    #[arg(long, default_value_t = 1234, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
}

impl Gdb {
    pub fn run(self) -> Result<()> {
        visit::debug(&self.selection.target, self.selection.name(), self.port)
    }
}
