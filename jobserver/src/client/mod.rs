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

use crate::command_line;
use crate::job::{Id, Spec};
use crate::protocol::{Change, Kind, Request, Selection, Submission};
use crate::template::Variables;
use crate::time::Millis;
use crate::transport::{Address, Endpoint};
use cli::{
    Cli, Command, Completions, Jids, JobCommand, MatrixCommand, TagCommand, VarCommand, Work,
};

const USUAL_ROWS: u32 = 40;

pub fn main() -> ExitCode {
    let Cli { server, command } = command_line::parse();
    command_line::exit_code(run(&server, command))
}

fn run(server: &Endpoint, command: Command) -> Result<()> {
    match command {
        Command::Ping => confirm(server, &Request::Ping),
        Command::Completions(options) => completions(&options),
        Command::Var(VarCommand::Set { name, value }) => {
            confirm(server, &Request::SetVariable { name, value })
        }
        Command::Var(VarCommand::Ls(format)) => {
            let variables: Variables = server.ask(&Request::Variables)?;
            if format.json {
                print_json(&variables)
            } else {
                print(
                    variables
                        .iter()
                        .map(|(name, value)| format!("{name}={value}")),
                )
            }
        }
        Command::Machine(command) => machines::run(server, command),
        Command::Job(command) => job(server, *command),
        Command::Watch { interval } => follow::watch(server, interval),
    }
}

fn job(server: &Endpoint, command: JobCommand) -> Result<()> {
    let apply = |jobs: Jids, what| change(server, &Request::Change(jobs.jids, what));
    match command {
        JobCommand::Add {
            work,
            retry,
            max_failures,
            tag,
        } => {
            let spec = Spec {
                retry,
                max_failures,
                ..Spec::default()
            };
            submit(server, work, spec, tag)
        }
        JobCommand::Matrix(MatrixCommand::Add {
            work,
            axes,
            max_failures,
        }) => {
            let spec = Spec {
                axes,
                retry: true,
                max_failures,
                ..Spec::default()
            };
            submit(server, work, spec, None)
        }
        JobCommand::Ls {
            jids,
            n,
            after,
            running,
            format,
        } => {
            let most = n.unwrap_or(if after { u32::MAX } else { USUAL_ROWS });
            let (ids, after) = if after {
                (vec![], jids)
            } else {
                (jids, vec![])
            };
            let selection = Selection {
                ids,
                after,
                running,
            };
            list::jobs(server, &Request::Rows { selection, most }, format)
        }
        JobCommand::Matrix(MatrixCommand::Ls { id, format }) => {
            list::jobs(server, &Request::Members(Kind::Matrix, id), format)
        }
        JobCommand::Tag(TagCommand::Ls { id, format }) => {
            list::jobs(server, &Request::Members(Kind::Tag, id), format)
        }
        JobCommand::Stat(options) => stat::run(server, &options),
        JobCommand::Wait { jids, timeout } => follow::wait(server, jids, limit(timeout)),
        JobCommand::Log(options) => logs::show(server, options),
        JobCommand::Cpresults { to, jobs } => logs::copy_with_results(server, jobs.jids, &to),

        JobCommand::Rm {
            jobs,
            forget: false,
        } => apply(jobs, Change::Cancel),
        JobCommand::Rm { jobs, forget: true } => apply(jobs, Change::Forget),
        JobCommand::Hold(jobs) => apply(jobs, Change::Hold),
        JobCommand::Unhold(jobs) => apply(jobs, Change::Unhold),
        JobCommand::Fetch(jobs) => apply(jobs, Change::Fetch),
        JobCommand::Settimeout { timeout, jobs } => {
            apply(jobs, Change::Timeout(limit(Some(timeout))))
        }
        JobCommand::Tag(TagCommand::Set { jobs, tag }) => apply(jobs, Change::Tag(Some(tag))),
        JobCommand::Tag(TagCommand::Unset(jobs)) => apply(jobs, Change::Tag(None)),
        JobCommand::Tag(TagCommand::New) => print(server.ask::<Vec<Id>>(&Request::NewTag)?),
        JobCommand::Restart(jobs) => create(server, &Request::Restart(jobs.jids)),
        JobCommand::Clone { jobs, times } => {
            let (jobs, times) = (jobs.jids, times.times);
            create(server, &Request::Clone { jobs, times })
        }
    }
}

fn submit(server: &Endpoint, work: Work, spec: Spec, tag: Option<Id>) -> Result<()> {
    // Over TCP, our working directory may mean nothing to the server.
    let results_dir = match server.address()? {
        Address::Socket(_) => path::absolute(&work.cp_path)?.display().to_string(),
        Address::Tcp(_) => work.cp_path,
    };
    let submission = Submission {
        class: work.class,
        spec: Spec {
            commands: vec![work.command],
            results_dir,
            notify: work.common.notify,
            ..spec
        },
        times: work.times.times,
        timeout: limit(work.common.timeout),
        tag,
    };
    create(server, &Request::Submit(submission))
}

/// Zero is no limit.
fn limit(timeout: Option<Millis>) -> Option<Millis> {
    timeout.filter(|&timeout| timeout > 0)
}

fn confirm(server: &Endpoint, request: &Request) -> Result<()> {
    server.ask::<()>(request).and_then(|()| print(["OK"]))
}

fn create(server: &Endpoint, request: &Request) -> Result<()> {
    let ids: Vec<Id> = server.ask(request)?;
    print(ids.iter().map(|id| format!("OK: {id}")))
}

fn change(server: &Endpoint, request: &Request) -> Result<()> {
    let (count, ending): (usize, Vec<Id>) = server.ask(request)?;
    follow::await_cancellation(server, ending);
    print(vec!["OK"; count])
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

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print([serde_json::to_string(value)?])
}

fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "warning: {message}");
}
