//! The command line of `j`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, Parser, Subcommand, value_parser};

use super::{logs, stat};
use crate::job::Id;
use crate::protocol::Ref;
use crate::template::Axis;
use crate::time::{self, Millis};
use crate::transport::Endpoint;

/// Queue experiments on a job server, and follow them.
#[derive(Parser)]
#[command(name = "j", version)]
#[command(after_help = "Examples:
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
    #[command(after_help = "Example:\n  j ping")]
    Ping,
    /// Write a shell's completions for this program into a folder.
    #[command(
        after_help = "Example:\n  j completions ~/.local/share/bash-completion/completions --bash"
    )]
    Completions(Completions),
    /// Set and list the variables that commands name as {NAME}.
    #[command(subcommand)]
    #[command(after_help = "Examples:
  j var ls
  j var set USER ann")]
    Var(VarCommand),
    /// Manage the pool of machines.
    #[command(subcommand)]
    #[command(after_help = "Examples:
  j machine setup -m lab:a -m lab:b -c small 'setup00000 {MACHINE} sim'
  j machine add rack7:22 big
  j machine ls --json
  j machine mv big -c big-broken
  j machine rm -m rack7:22")]
    Machine(MachineCommand),
    /// Queue, list and change jobs. A JID may be `last`, or the id of a matrix or tag.
    #[command(subcommand)]
    #[command(after_help = "Examples:
  j job matrix add small 'exp00000 {MACHINE} sim {SIZE} 1 -z' results SIZE=4,8 -x 2
  j job ls --running
  j job wait last --timeout 10h
  j job stat --id 2 --only_done --csv --vars --results_path out
  j job add small 'exp00000 {MACHINE} sim 64 1 -m' results --retry")]
    Job(Box<JobCommand>),
    /// Show the machines and the jobs as they change, until Ctrl-C.
    #[command(after_help = "Example:\n  j watch")]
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
    #[command(after_help = "Example:\n  j var set USER ann")]
    Set {
        name: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// List the variables.
    #[command(after_help = "Example:\n  j var ls")]
    Ls(Format),
}

#[derive(Subcommand)]
pub enum MachineCommand {
    /// Put a machine in a class.
    #[command(after_help = "Example:\n  j machine add rack7:22 big")]
    Add {
        /// HOST:PORT, HOST, `lab` or `lab:NAME`.
        addr: String,
        class: String,
    },
    /// List the machines.
    #[command(after_help = "Example:\n  j machine ls --json")]
    Ls(Format),
    /// Remove machines, and cancel the jobs that run on them.
    #[command(after_help = "Example:\n  j machine rm -m rack7:22")]
    Rm(Machines),
    /// Move machines to another class. Their jobs run on.
    #[command(after_help = "Example:\n  j machine mv big -c big-broken")]
    Mv {
        new_class: String,
        #[command(flatten)]
        machines: Machines,
    },
    /// Run commands on machines, in order and ahead of any job.
    #[command(
        after_help = "Example:\n  j machine setup -m lab:a -m lab:b -c small 'setup00000 {MACHINE} sim'"
    )]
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
pub enum JobCommand {
    /// Queue a job.
    #[command(
        after_help = "Example:\n  j job add small 'exp00000 {MACHINE} sim 64 1 -m' results --retry"
    )]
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
    #[command(after_help = "Examples:
  j job matrix add small 'exp00000 {MACHINE} sim {SIZE} 1 -z' results SIZE=4,8 -x 2
  j job matrix ls 2")]
    Matrix(MatrixCommand),
    /// List the latest jobs, with one row for a matrix or tag.
    #[command(after_help = "Example:\n  j job ls --running")]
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
    #[command(
        after_help = "Example:\n  j job stat --id 2 --only_done --csv --vars --results_path out"
    )]
    Stat(stat::Options),
    /// Wait until jobs and their retries have ended. It fails unless all are done.
    #[command(after_help = "Example:\n  j job wait last --timeout 10h")]
    Wait {
        /// [default: every job]
        #[arg(value_name = "JID")]
        jids: Vec<Ref>,
        /// Give up after this long: minutes, or as in 90s or 10h.
        #[arg(long, value_name = "MIN", value_parser = time::minutes)]
        timeout: Option<Millis>,
    },
    /// Cancel jobs.
    #[command(after_help = "Example:\n  j job rm 7")]
    Rm {
        #[command(flatten)]
        jobs: Jids,
        /// Erase their records too.
        #[arg(short, long)]
        forget: bool,
    },
    /// Keep jobs from starting.
    #[command(after_help = "Example:\n  j job hold 7 8")]
    Hold(Jids),
    /// Let held jobs start.
    #[command(after_help = "Example:\n  j job unhold 7 8")]
    Unhold(Jids),
    /// Queue the same jobs again.
    #[command(after_help = "Example:\n  j job clone 7 -x 3")]
    Clone {
        #[command(flatten)]
        jobs: Jids,
        #[command(flatten)]
        times: Times,
    },
    /// Cancel jobs and queue them again.
    #[command(after_help = "Example:\n  j job restart 7")]
    Restart(Jids),
    /// Change jobs' time limit, even as they run.
    #[command(after_help = "Example:\n  j job settimeout 90 7")]
    Settimeout {
        /// Minutes, or as in 90s or 10h; 0 is no limit.
        #[arg(value_name = "MIN", value_parser = time::minutes)]
        timeout: Millis,
        #[command(flatten)]
        jobs: Jids,
    },
    /// Print the paths of jobs' logs.
    #[command(after_help = "Example:\n  j job log last -f")]
    Log(logs::Options),
    /// Copy jobs' logs, and the results that have come home, into a folder.
    #[command(after_help = "Example:\n  j job cpresults figures 2")]
    Cpresults {
        to: PathBuf,
        #[command(flatten)]
        jobs: Jids,
    },
    /// Copy jobs' results from their machines again, without repeating the experiments.
    #[command(after_help = "Example:\n  j job fetch 7")]
    Fetch(Jids),
    /// Group jobs under a number.
    #[command(subcommand)]
    #[command(after_help = "Examples:
  j job tag ls 9
  j job tag new
  j job tag set 7 8 9
  j job tag unset 7")]
    Tag(TagCommand),
}

#[derive(Subcommand)]
pub enum MatrixCommand {
    /// Queue a matrix. Members that fail are retried.
    #[command(
        after_help = "Example:\n  j job matrix add small 'exp00000 {MACHINE} sim {SIZE} 1 -z' results SIZE=4,8 -x 2"
    )]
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
    #[command(after_help = "Example:\n  j job matrix ls 2")]
    Ls {
        id: Id,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Subcommand)]
pub enum TagCommand {
    /// Make a tag, and print its number.
    #[command(after_help = "Example:\n  j job tag new")]
    New,
    /// Give jobs a tag, in place of any other.
    #[command(after_help = "Example:\n  j job tag set 7 8 9")]
    Set {
        #[command(flatten)]
        jobs: Jids,
        tag: Id,
    },
    /// Take jobs' tags away.
    #[command(after_help = "Example:\n  j job tag unset 7")]
    Unset(Jids),
    /// List a tag's members.
    #[command(after_help = "Example:\n  j job tag ls 9")]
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

    #[test]
    fn every_command_has_examples_that_run_it() {
        crate::command_line::check_examples(&super::Cli::command());
    }
}
