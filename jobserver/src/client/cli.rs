//! The command line of `j`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand};

use super::{logs, stat};
use crate::edit::{Jids, JobEdit, MachineEdit, NewMatrix, TagEdit};
use crate::job::Id;
use crate::protocol::Ref;
use crate::time::{self, Millis};
use crate::transport::Endpoint;

/// Queue experiments on a job server, and follow them.
#[derive(Parser)]
#[command(name = "j", version)]
#[command(after_help = "\
j machine setup -m lab:a -m lab:b -c small 'setup00000 {MACHINE} sim'
j job matrix add small 'exp00000 {MACHINE} sim {SIZE} 1 -z' results SIZE=4,8 -x 2
j job ls --running
j job wait last --timeout 10h
j job stat --id 2 --only_done --csv --vars --results_path out")]
pub struct Cli {
    #[command(flatten)]
    pub server: Endpoint,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check that the server answers.
    #[command(after_help = "j ping")]
    Ping,
    /// Write a shell's completions for this program into a folder.
    #[command(after_help = "j completions ~/.local/share/bash-completion/completions --bash")]
    Completions(Completions),
    /// Set and list the variables that commands name as {NAME}.
    #[command(subcommand)]
    Var(VarCommand),
    /// Manage the pool of machines.
    #[command(subcommand)]
    Machine(MachineCommand),
    /// Queue, list and change jobs. A JID may be `last`, or the id of a matrix or tag.
    #[command(subcommand)]
    Job(Box<JobCommand>),
    /// Show the machines and the jobs as they change, until Ctrl-C.
    #[command(after_help = "j watch")]
    Watch {
        /// How often to look.
        #[arg(long, value_name = "SEC", default_value = "1", value_parser = time::seconds)]
        interval: Millis,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("shell").required(true).multiple(true))]
pub struct Completions {
    pub outdir: PathBuf,
    /// The name under which this program is installed.
    #[arg(long, value_name = "NAME", default_value = "j")]
    pub bin: String,
    #[arg(long, group = "shell")]
    pub bash: bool,
    #[arg(long, group = "shell")]
    pub fish: bool,
    #[arg(long, group = "shell")]
    pub zsh: bool,
    #[arg(long, group = "shell")]
    pub powershell: bool,
    #[arg(long, group = "shell")]
    pub elvish: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON.
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum VarCommand {
    /// Set a variable, for the jobs that are added from now on.
    #[command(after_help = "j var set USER ann")]
    Set {
        name: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// List the variables.
    #[command(after_help = "j var ls")]
    Ls(Format),
}

#[derive(Subcommand)]
pub enum MachineCommand {
    /// List the machines.
    #[command(after_help = "j machine ls --json")]
    Ls(Format),
    #[command(flatten)]
    Edit(MachineEdit),
}

#[derive(Subcommand)]
pub enum JobCommand {
    #[command(flatten)]
    Edit(JobEdit),
    /// Queue a job for each combination of values.
    #[command(subcommand)]
    Matrix(MatrixCommand),
    /// List the latest jobs, with one row for a matrix or tag.
    #[command(after_help = "j job ls --running")]
    Ls {
        #[arg(value_name = "JID")]
        jids: Vec<Ref>,
        /// How many rows [default: 40, or all with --after].
        #[arg(short)]
        n: Option<u32>,
        /// List everything from the highest JID on.
        #[arg(short, long, requires = "jids")]
        after: bool,
        /// List the jobs that are running.
        #[arg(short, long)]
        running: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Print chosen facts about jobs, as CSV, JSON or text.
    #[command(after_help = "j job stat --id 2 --only_done --csv --vars --results_path out")]
    Stat(stat::Options),
    /// Wait until jobs and their retries have ended. It fails unless all are done.
    #[command(after_help = "j job wait last --timeout 10h")]
    Wait {
        /// [default: every job]
        #[arg(value_name = "JID")]
        jids: Vec<Ref>,
        /// Give up after this long: minutes, or as in 90s or 10h.
        #[arg(long, value_name = "MIN", value_parser = time::minutes)]
        timeout: Option<Millis>,
    },
    /// Print the paths of jobs' logs.
    #[command(after_help = "j job log last -f")]
    Log(logs::Options),
    /// Copy jobs' logs, and the results that have come home, into a folder.
    #[command(after_help = "j job cpresults figures 2")]
    Cpresults {
        to: PathBuf,
        #[command(flatten)]
        jobs: Jids,
    },
    /// Group jobs under a number.
    #[command(subcommand)]
    Tag(TagCommand),
}

#[derive(Args)]
pub struct Members {
    pub id: Id,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum MatrixCommand {
    /// Queue a matrix. Members that fail are retried.
    #[command(
        after_help = "j job matrix add small 'exp00000 {MACHINE} sim {SIZE} 1 -z' results SIZE=4,8 -x 2"
    )]
    Add(NewMatrix),
    /// List a matrix's members.
    #[command(after_help = "j job matrix ls 2")]
    Ls(Members),
}

#[derive(Subcommand)]
pub enum TagCommand {
    #[command(flatten)]
    Edit(TagEdit),
    /// List a tag's members.
    #[command(after_help = "j job tag ls 9")]
    Ls(Members),
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn declarations_are_consistent() {
        super::Cli::command().debug_assert();
    }

    #[test]
    fn every_command_has_examples_that_run_it() {
        crate::command_line::check_examples(&crate::command_line::of::<super::Cli>());
    }
}
