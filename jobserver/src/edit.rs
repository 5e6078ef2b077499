//! The commands that change the server's state. `j` sends them as they were typed.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, Subcommand, value_parser};
use serde::{Deserialize, Serialize};

use crate::job::Id;
use crate::protocol::Ref;
use crate::template::Dimension;
use crate::time::{self, Millis};

#[derive(Subcommand, Serialize, Deserialize)]
pub enum MachineEdit {
    /// Put a machine in a class.
    #[command(after_help = "j machine add rack7:22 big")]
    Add {
        /// HOST:PORT, HOST, `lab` or `lab:NAME`.
        addr: String,
        class: String,
    },
    /// Remove machines, and cancel the jobs that run on them.
    #[command(after_help = "j machine rm -m rack7:22")]
    Rm(MachineChoice),
    /// Move machines to another class. Their jobs run on.
    #[command(after_help = "j machine mv big -c big-broken")]
    Mv {
        new_class: String,
        #[command(flatten)]
        machines: MachineChoice,
    },
    /// Run commands on machines, in order and ahead of any job.
    #[command(after_help = "j machine setup -m lab:a -m lab:b -c small 'setup00000 {MACHINE} sim'")]
    Setup(Setup),
}

#[derive(Args, Serialize, Deserialize)]
#[group(required = true)]
pub struct MachineChoice {
    /// A machine. Repeat it for more.
    #[arg(short, long, value_name = "ADDR")]
    pub machine: Vec<String>,
    /// The machines of a class.
    #[arg(short, long)]
    pub class: Vec<String>,
    /// The machines in a file, one a line.
    #[arg(short, long)]
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

#[derive(Args, Serialize, Deserialize)]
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
    #[serde(skip)]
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

#[derive(Args, Serialize, Deserialize)]
pub struct Common {
    /// Fail after this long: minutes, or as in 90s or 10h.
    #[arg(long, value_name = "MIN", value_parser = time::minutes)]
    pub timeout: Option<Millis>,
    /// Tell the webhook how it ends.
    #[arg(long)]
    pub notify: bool,
}

#[derive(Args, Serialize, Deserialize)]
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

#[derive(Args, Serialize, Deserialize)]
pub struct Times {
    /// How many of each.
    #[arg(short = 'x', long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub times: u32,
}

#[derive(Args, Serialize, Deserialize)]
pub struct Jids {
    #[arg(value_name = "JID", required = true)]
    pub jids: Vec<Ref>,
}

#[derive(Args, Serialize, Deserialize)]
pub struct NewMatrix {
    #[command(flatten)]
    pub work: Work,
    #[arg(value_name = "NAME=VALUE,VALUE...", required = true)]
    pub axes: Vec<Dimension>,
    /// Retry each member at most N times.
    #[arg(long = "max_failures", value_name = "N")]
    pub max_failures: Option<u32>,
}

#[derive(Subcommand, Serialize, Deserialize)]
pub enum JobEdit {
    /// Queue a job.
    #[command(after_help = "j job add small 'exp00000 {MACHINE} sim 64 1 -m' results --retry")]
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
    /// Cancel jobs.
    #[command(after_help = "j job rm 7")]
    Rm {
        #[command(flatten)]
        jobs: Jids,
        /// Erase their records too.
        #[arg(short, long)]
        forget: bool,
    },
    /// Keep jobs from starting.
    #[command(after_help = "j job hold 7 8")]
    Hold(Jids),
    /// Let held jobs start.
    #[command(after_help = "j job unhold 7 8")]
    Unhold(Jids),
    /// Queue the same jobs again.
    #[command(after_help = "j job clone 7 -x 3")]
    Clone {
        #[command(flatten)]
        jobs: Jids,
        #[command(flatten)]
        times: Times,
    },
    /// Cancel jobs and queue them again.
    #[command(after_help = "j job restart 7")]
    Restart(Jids),
    /// Change jobs' time limit, even as they run.
    #[command(after_help = "j job settimeout 90 7")]
    Settimeout {
        /// Minutes, or as in 90s or 10h; 0 is no limit.
        #[arg(value_name = "MIN", value_parser = time::minutes)]
        timeout: Millis,
        #[command(flatten)]
        jobs: Jids,
    },
    /// Copy jobs' results from their machines again, without repeating the experiments.
    #[command(after_help = "j job fetch 7")]
    Fetch(Jids),
}

#[derive(Subcommand, Serialize, Deserialize)]
pub enum TagEdit {
    /// Make a tag, and print its number.
    #[command(after_help = "j job tag new")]
    New,
    /// Give jobs a tag, in place of any other.
    #[command(after_help = "j job tag set 7 8 9")]
    Set {
        #[command(flatten)]
        jobs: Jids,
        tag: Id,
    },
    /// Take jobs' tags away.
    #[command(after_help = "j job tag unset 7")]
    Unset(Jids),
}
