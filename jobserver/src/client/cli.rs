//! The command line of `j`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, Parser, Subcommand, value_parser};

use super::examples::EXAMPLES;
use super::{logs, stat};
use crate::job::Id;
use crate::protocol::Ref;
use crate::template::Axis;
use crate::time::{self, Millis};
use crate::transport::Endpoint;

/// Queue experiments on a job server, and follow them.
#[derive(Parser)]
#[command(name = "j", version)]
#[command(after_help = help::first_examples(EXAMPLES))]
#[command(mut_subcommands = |command| help::add_examples(command, EXAMPLES))]
pub struct Cli {
    #[command(flatten)]
    pub server: Endpoint,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check that the server answers.
    Ping,
    /// Write a shell's completions for this program into a folder.
    Completions(Completions),
    /// Set and list the variables that commands name as {NAME}.
    #[command(subcommand)]
    Var(Var),
    /// Manage the pool of machines.
    #[command(subcommand)]
    Machine(Machine),
    /// Queue, list and change jobs. A JID may be `last`, or the id of a matrix or tag.
    #[command(subcommand)]
    Job(Box<Job>),
    /// Show the machines and the jobs as they change, until Ctrl-C.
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
pub enum Var {
    /// Set a variable, for the jobs that are added from now on.
    Set {
        name: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// List the variables.
    Ls(Format),
}

#[derive(Subcommand)]
pub enum Machine {
    /// Put a machine in a class.
    Add {
        /// HOST:PORT, HOST, `lab` or `lab:NAME`.
        addr: String,
        class: String,
    },
    /// List the machines.
    Ls(Format),
    /// Remove machines, and cancel the jobs that run on them.
    Rm(Machines),
    /// Move machines to another class. Their jobs run on.
    Mv {
        new_class: String,
        #[command(flatten)]
        machines: Machines,
    },
    /// Run commands on machines, in order and ahead of any job.
    Setup(Setup),
}

#[derive(Args)]
#[group(required = true)]
pub struct Machines {
    /// A machine. Repeat it for more.
    #[arg(short, long, value_name = "ADDR")]
    pub machine: Vec<String>,
    /// The machines of a class.
    #[arg(short, long)]
    pub class: Vec<String>,
    /// The machines in a file, one a line.
    #[arg(short, long)]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("machines").required(true))]
pub struct Setup {
    /// The runner's arguments, one command each.
    #[arg(value_name = "CMD", required = true)]
    pub commands: Vec<String>,
    /// A machine. Repeat it for more.
    #[arg(short, long, value_name = "ADDR", group = "machines")]
    pub machine: Vec<String>,
    /// The machines in a file, one a line.
    #[arg(short, long, group = "machines")]
    pub file: Option<PathBuf>,
    /// Machines in the pool: those of the class that follows or that -c names, or else all.
    #[arg(short, long, group = "machines")]
    pub existing: bool,
    /// The class that a machine joins if its commands succeed.
    #[arg(short, long)]
    pub class: Option<String>,
    /// The time between one machine's start and the next's.
    #[arg(long, value_name = "SEC", default_value = "0", value_parser = time::seconds)]
    pub stagger: Millis,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Common {
    /// Fail after this long: minutes, or as in 90s or 10h.
    #[arg(long, value_name = "MIN", value_parser = time::minutes)]
    pub timeout: Option<Millis>,
    /// Tell the webhook how it ends.
    #[arg(long)]
    pub notify: bool,
}

#[derive(Args)]
pub struct Work {
    /// The class of machine to run on.
    pub class: String,
    /// The runner's arguments, split at whitespace. {MACHINE}, {SPACE}, {COMMA} and variables are
    /// filled in.
    #[arg(value_name = "CMD", allow_hyphen_values = true)]
    pub command: String,
    /// Where to copy the results.
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub cp_path: String,
    #[command(flatten)]
    pub times: Times,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Times {
    /// How many of each.
    #[arg(short = 'x', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub times: u32,
}

#[derive(Args)]
pub struct Jids {
    #[arg(value_name = "JID", required = true)]
    pub jids: Vec<Ref>,
}

#[derive(Subcommand)]
pub enum Job {
    /// Queue a job.
    Add {
        #[command(flatten)]
        work: Work,
        /// If it fails, queue it again under a new id.
        #[arg(long)]
        retry: bool,
        /// Retry at most N times.
        #[arg(long = "max_failures", value_name = "N", requires = "retry")]
        max_failures: Option<u32>,
        /// Give it a tag from `j job tag new`.
        #[arg(long, value_name = "ID")]
        tag: Option<Id>,
    },
    /// Queue a job for each combination of values.
    #[command(subcommand)]
    Matrix(Matrix),
    /// List the latest jobs, with one row for a matrix or tag.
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
    Stat(stat::Options),
    /// Wait until jobs and their retries have ended. It fails unless all are done.
    Wait {
        /// [default: every job]
        #[arg(value_name = "JID")]
        jids: Vec<Ref>,
        /// Give up after this long: minutes, or as in 90s or 10h.
        #[arg(long, value_name = "MIN", value_parser = time::minutes)]
        timeout: Option<Millis>,
    },
    /// Cancel jobs.
    Rm {
        #[command(flatten)]
        jobs: Jids,
        /// Erase their records too.
        #[arg(short, long)]
        forget: bool,
    },
    /// Keep jobs from starting.
    Hold(Jids),
    /// Let held jobs start.
    Unhold(Jids),
    /// Queue the same jobs again.
    Clone {
        #[command(flatten)]
        jobs: Jids,
        #[command(flatten)]
        times: Times,
    },
    /// Cancel jobs and queue them again.
    Restart(Jids),
    /// Change jobs' time limit, even as they run.
    Settimeout {
        /// Minutes, or as in 90s or 10h; 0 is no limit.
        #[arg(value_name = "MIN", value_parser = time::minutes)]
        timeout: Millis,
        #[command(flatten)]
        jobs: Jids,
    },
    /// Print the paths of jobs' logs.
    Log(logs::Options),
    /// Copy jobs' logs, and the results that have come home, into a folder.
    Cpresults {
        to: PathBuf,
        #[command(flatten)]
        jobs: Jids,
    },
    /// Copy jobs' results from their machines again, without repeating the experiments.
    Fetch(Jids),
    /// Group jobs under a number.
    #[command(subcommand)]
    Tag(Tag),
}

#[derive(Subcommand)]
pub enum Matrix {
    /// Queue a matrix. Members that fail are retried.
    Add {
        #[command(flatten)]
        work: Work,
        #[arg(value_name = "NAME=VALUE,VALUE...", required = true)]
        axes: Vec<Axis>,
        /// Retry each member at most N times.
        #[arg(long = "max_failures", value_name = "N")]
        max_failures: Option<u32>,
    },
    /// List a matrix's members.
    Ls {
        id: Id,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Subcommand)]
pub enum Tag {
    /// Make a tag, and print its number.
    New,
    /// Give jobs a tag, in place of any other.
    Set {
        #[command(flatten)]
        jobs: Jids,
        tag: Id,
    },
    /// Take jobs' tags away.
    Unset(Jids),
    /// List a tag's members.
    Ls {
        id: Id,
        #[command(flatten)]
        format: Format,
    },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn declarations_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
