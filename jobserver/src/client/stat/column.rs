//! The built-in columns. Each has a flag, and another that pipes its values through a program.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::client::list::within;
use crate::job::JobRecord;
use crate::protocol::Listing;
use crate::time;

pub struct Facts<'a> {
    pub job: &'a JobRecord,
    pub listing: &'a Listing,
    pub results_dir: &'a str,
    pub suffix: &'a str,
}

pub struct Column {
    pub heading: &'static str,
    flag: &'static str,
    map_flag: &'static str,
    help: &'static str,
    pub value: fn(&Facts) -> Option<String>,
}

macro_rules! columns {
    ($($flag:literal, $heading:literal, $help:literal, $value:expr;)*) => {
        [$(Column {
            heading: $heading,
            flag: $flag,
            map_flag: concat!($flag, "_map"),
            help: $help,
            value: $value,
        }),*]
    };
}

/// The only column whose flag takes a value.
const RESULTS_PATH: &str = "results_path";

static COLUMNS: [Column; 15] = columns! {
    "jid", "jid", "The job's id", |facts| Some(facts.job.id.to_string());
    "matrix", "matrix", "Its matrix", |facts| Some(facts.job.matrix?.to_string());
    "cmd", "cmd", "Its command", |facts| Some(facts.listing.spec(facts.job).shown_command(facts.job.point));
    "class", "class", "Its class", |facts| Some(facts.job.class.clone());
    "machine", "machine", "Where it ran", |facts| facts.job.machine.clone();
    "status", "status", "Its state", |facts| Some(facts.job.state.to_string());
    "error", "error", "Why it failed", |facts| facts.job.error.clone();
    "log", "log", "Its log", |facts| Some(facts.listing.log(facts.job)?.display().to_string());
    "duration", "duration", "How many seconds it ran", |facts| Some(facts.job.seconds()?.to_string());
    "starttime", "start", "When it started, as `start`", |facts| facts.job.started.map(time::iso);
    "endtime", "end", "When it ended, as `end`", |facts| facts.job.ended.map(time::iso);
    "vars", "variables", "Its variables in JSON, as `variables`",
        |facts| serde_json::to_string(&facts.listing.spec(facts.job).variables_at(facts.job.point)).ok();
    "results", "results", "How its results' paths begin on the machine", |facts| facts.job.results.clone();
    "results_dir", "cp_results", "Where they are copied, as `cp_results`",
        |facts| Some(facts.results_dir.into());
    "results_path", "results_path", "The path of the copy that ends in SUFFIX",
        |facts| Some(within(facts.results_dir, facts.job.copied_name()?) + facts.suffix);
};

pub struct Choice {
    pub column: &'static Column,
    pub is_shown: bool,
    pub map: Option<String>,
}

/// What the command line says of every column.
pub struct Columns {
    pub choices: Vec<Choice>,
    /// The suffix of `results_path`.
    pub suffix: String,
}

impl clap::Args for Columns {
    fn augment_args(command: Command) -> Command {
        let flags = COLUMNS.iter().map(|Column { flag, help, .. }| {
            let arg = Arg::new(flag).long(flag).help(help).help_heading("Columns");
            match *flag {
                RESULTS_PATH => arg.value_name("SUFFIX"),
                _ => arg.action(ArgAction::SetTrue),
            }
        });
        let maps = COLUMNS.iter().map(|Column { map_flag, .. }| {
            let arg = Arg::new(map_flag).long(map_flag).value_name("PROG");
            arg.help_heading("Pipe each value of a column through PROG")
        });
        command.args(flags).args(maps)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Columns {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let text = |flag| matches.get_one::<String>(flag).cloned();
        let choices = COLUMNS.iter().map(|column| Choice {
            column,
            is_shown: match column.flag {
                RESULTS_PATH => matches.contains_id(RESULTS_PATH),
                flag => matches.get_flag(flag),
            },
            map: text(column.map_flag),
        });
        let (choices, suffix) = (choices.collect(), text(RESULTS_PATH).unwrap_or_default());
        Ok(Self { choices, suffix })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|columns| *self = columns)
    }
}
