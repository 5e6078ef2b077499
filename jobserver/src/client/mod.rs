//! `j`.

mod cli;
mod follow;
mod list;
mod logs;
mod machines;
mod stat;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::{fs, path};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use serde::Serialize;

use crate::command_line;
use crate::edit::{JobEdit, TagEdit, Work};
use crate::machine::Machine;
use crate::protocol::{ClientRequest, Confirmation, Kind, Selection};
use crate::template::Variables;
use crate::time;
use crate::transport::{Address, Endpoint};
use cli::{Cli, Command, Completions, Format, JobCommand, MachineCommand};
use cli::{MatrixCommand, TagCommand, VarCommand};

const USUAL_ROWS: u32 = 40;

pub fn main() -> ExitCode {
    let Cli { server, command } = command_line::parse();
    command_line::exit_code(run(&server, command))
}

fn run(server: &Endpoint, command: Command) -> Result<()> {
    match command {
        Command::Ping => confirm(server, ClientRequest::Ping),
        Command::Completions(options) => completions(&options),
        Command::Var(VarCommand::Set { name, value }) => {
            confirm(server, ClientRequest::SetVariable(name, value))
        }
        Command::Var(VarCommand::Ls(format)) => {
            let variables: Variables = server.ask(&ClientRequest::Variables)?;
            let line = |(name, value)| format!("{name}={value}\n");
            format.print(&variables, || Ok(variables.iter().map(line).collect()))
        }
        Command::Machine(MachineCommand::Ls(format)) => {
            let machines: Vec<Machine> = server.ask(&ClientRequest::Machines)?;
            format.print(&machines, || list::machine_table(&machines))
        }
        Command::Machine(MachineCommand::Edit(mut edit)) => {
            machines::read_file(&mut edit)?;
            confirm(server, ClientRequest::EditMachines(edit))
        }
        Command::Job(command) => job(server, *command),
        Command::Watch { interval } => follow::watch(server, interval),
    }
}

fn job(server: &Endpoint, command: JobCommand) -> Result<()> {
    match command {
        JobCommand::Edit(mut edit) => {
            if let JobEdit::Add { work, .. } = &mut edit {
                resolve_results_dir(server, work)?;
            }
            confirm(server, ClientRequest::EditJobs(edit))
        }
        JobCommand::Matrix(MatrixCommand::Add(mut matrix)) => {
            resolve_results_dir(server, &mut matrix.work)?;
            confirm(server, ClientRequest::AddMatrix(matrix))
        }
        JobCommand::Tag(TagCommand::Edit(edit)) => confirm(server, ClientRequest::EditTags(edit)),
        JobCommand::Ls {
            jids,
            n,
            after,
            running,
            format,
        } => {
            let most = n.unwrap_or(if after { u32::MAX } else { USUAL_ROWS });
            let mut selection = Selection::new(jids, running);
            if after {
                selection.after.append(&mut selection.ids);
            }
            list::jobs(server, &ClientRequest::Rows(selection, most), format)
        }
        JobCommand::Matrix(MatrixCommand::Ls(of)) => list::jobs(
            server,
            &ClientRequest::Members(Kind::Matrix, of.id),
            of.format,
        ),
        JobCommand::Tag(TagCommand::Ls(of)) => {
            list::jobs(server, &ClientRequest::Members(Kind::Tag, of.id), of.format)
        }
        JobCommand::Stat(options) => stat::run(server, &options),
        JobCommand::Wait { jids, timeout } => follow::wait(server, jids, time::limit(timeout)),
        JobCommand::Log(options) => logs::show(server, options),
        JobCommand::Cpresults { to, jobs } => logs::copy_with_results(server, jobs.jids, &to),
    }
}

/// Over TCP, our working directory may mean nothing to the server, which then uses its own.
fn resolve_results_dir(server: &Endpoint, work: &mut Work) -> Result<()> {
    if let Address::Socket(_) = server.address()? {
        work.cp_path = path::absolute(&work.cp_path)?.display().to_string();
    }
    Ok(())
}

/// Asks for a change, and prints a line for each thing that it has changed or created.
fn confirm(server: &Endpoint, request: ClientRequest) -> Result<()> {
    let is_new_tag = matches!(request, ClientRequest::EditTags(TagEdit::New));
    match server.ask(&request)? {
        Confirmation::Changed(count) => print(vec!["OK"; count]),
        Confirmation::Removed(count, ending) => {
            follow::await_cancellation(server, ending);
            print(vec!["OK"; count])
        }
        Confirmation::Created(ids) if is_new_tag => print(ids),
        Confirmation::Created(ids) => print(ids.iter().map(|id| format!("OK: {id}"))),
    }
}

fn completions(options: &Completions) -> Result<()> {
    let Completions { outdir, bin, .. } = options;
    let shells = [
        (options.bash, Shell::Bash),
        (options.fish, Shell::Fish),
        (options.zsh, Shell::Zsh),
        (options.powershell, Shell::PowerShell),
        (options.elvish, Shell::Elvish),
    ];
    for (_, shell) in shells.into_iter().filter(|&(is_wanted, _)| is_wanted) {
        fs::create_dir_all(outdir)
            .and_then(|()| clap_complete::generate_to(shell, &mut Cli::command(), bin, outdir))
            .with_context(|| format!("cannot write in {}", outdir.display()))?;
    }
    Ok(())
}

fn print(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    for line in lines {
        writeln!(stdout, "{line}")?;
    }
    Ok(stdout.flush()?)
}

impl Format {
    /// Prints `value` as JSON if that was asked for, and otherwise `text`.
    fn print(self, value: &impl Serialize, text: impl FnOnce() -> Result<String>) -> Result<()> {
        if self.json {
            print([serde_json::to_string(value)?])
        } else {
            print(text()?.lines())
        }
    }
}

fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "warning: {message}");
}
