//! The command line.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::error::usage;
use crate::examples::EXAMPLES;
use crate::{
    bench, cbmm_tools, demo, exp, harness, lab, manual, manual_pages, plot, profile, reproduce,
    setup, study, workstation,
};

/// Run a terabyte guest on a small host, and trust the timings inside.
#[derive(Parser)]
#[command(version)]
#[command(after_help = help::first_examples(EXAMPLES))]
#[command(mut_subcommands = |command| help::add_examples(command, EXAMPLES))]
pub struct Cli {
    /// End a successful run with a `RESULTS:` line on stdout, for the job server.
    #[arg(long = "print_results_path", global = true)]
    print_results_path: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Go from nothing to a figure: make a lab, set it up, and fill memcached in 8 times its memory.
    Demo(demo::Command),
    /// Manage local virtual machines that stand in for a server.
    #[command(subcommand)]
    Lab(lab::cli::Command),
    /// Say what would work on a host, and what to do about the rest. It changes nothing.
    Doctor(setup::doctor::Command),
    /// Make a host ready for experiments: packages, swap, the guest and the patched kernel.
    Setup00000(setup::Command),
    /// Give a host's guests the instrumented kernel that some experiments need.
    Setup00001(setup::guest_kernel::Instrumented),
    /// Give a host's guests a kernel built from any git repository, folder or tarball.
    Setup00002(setup::guest_kernel::Custom),
    /// Give a host and its guests the kernel with CBMM, with options of your choice. It reboots.
    Setup00003(setup::cbmm_kernel::Cbmm),
    /// Prepare for --hawkeye, our rendering of HawkEye. It is setup00003 with no options.
    Setup00004(setup::cbmm_kernel::Plain),
    /// Undo setup, rebooting the host into its distribution's kernel. Results stay.
    Teardown(setup::teardown::Command),
    /// Prepare a host by hand, and leave a guest running on it.
    Manual(manual::Command),
    #[command(flatten)]
    Experiment(Box<exp::Command>),
    #[command(flatten)]
    Runs(harness::runs::Command),
    /// Run an experiment at several sizes, and see how each of its figures grows.
    Scale(study::scale::Command),
    /// Say whether one group of runs is better or worse than another.
    Compare(study::compare::Command),
    /// Draw a figure, or make a table, from results.
    Plot(plot::Command),
    /// Put runs on one page: their figures, outcomes, fidelity and settings.
    Report(plot::ReportCommand),
    #[command(flatten)]
    Cbmm(plotting::cbmm::Tool),
    /// Measure what huge pages are worth to each part of a workload, and write its CBMM profile.
    Profile(profile::Command),
    /// Run all of the 0sim paper, or of CBMM's, at one scale, and report which of its findings hold.
    Reproduce(reproduce::Command),
    /// Measure 0sim against its targets.
    Bench(bench::Command),
    /// Show or prune the kernels and disks that this machine has built.
    Cache(workstation::inventory::Command),
    #[command(flatten)]
    Pages(manual_pages::Command),
}

impl Cli {
    /// Parses this process's arguments, and exits with status 2 if they are wrong.
    pub fn from_command_line() -> Self {
        let args = cbmm_tools::follow_link(std::env::args_os().collect());
        Self::parse_from(respell_flags(Self::command(), args))
    }

    pub fn run(self) -> Result<()> {
        match self.command {
            Command::Bench(command) => command.run(),
            Command::Compare(command) => command.run(),
            Command::Scale(command) => command.run(),
            Command::Cache(command) => command.run(),
            Command::Cbmm(tool) => cbmm_tools::run(tool),
            Command::Doctor(command) => command.run(),
            Command::Pages(command) => command.run(),
            Command::Teardown(command) => command.run(),
            Command::Demo(command) => command.run(),
            Command::Experiment(command) => command.request().run(self.print_results_path),
            Command::Plot(command) => command.run(),
            Command::Manual(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Reproduce(command) => command.run(),
            Command::Runs(command) => command.run(self.print_results_path),
            Command::Setup00000(command) => command.run(),
            Command::Setup00001(command) => command.run(),
            Command::Setup00002(command) => command.run(),
            Command::Setup00003(command) => command.run(),
            Command::Setup00004(command) => command.run(),
            Command::Profile(command) => command.run(),
            Command::Lab(command) => command.run(),
        }
    }
}

/// The experiment that these words would ask for after `runner`.
pub fn experiment(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<exp::Command> {
    let args = ["runner".into()]
        .into_iter()
        .chain(words.into_iter().map(Into::into));
    match Cli::try_parse_from(respell_flags(Cli::command(), args)).map(|cli| cli.command) {
        Ok(Command::Experiment(experiment)) => Ok(*experiment),
        Ok(_) => Err(usage(
            "that is not an experiment; begin with `run` or `exp000NN`",
        )),
        Err(error) => Err(usage(
            error.to_string().trim_start_matches("error: ").trim_end(),
        )),
    }
}

/// Rewrites each long flag as `command` declares it, so that `_` and `-` are interchangeable.
///
/// Values, unknown flags and everything after `--` stay as typed.
fn respell_flags(
    mut command: clap::Command,
    args: impl IntoIterator<Item = OsString>,
) -> Vec<OsString> {
    command.build();
    let mut command = &command;
    let mut args = args.into_iter();
    let mut respelled = Vec::from_iter(args.next());

    while let Some(arg) = args.next() {
        let bytes = arg.as_bytes();
        if bytes == b"--" {
            respelled.push(arg);
            break;
        }
        let Some(flag) = bytes.strip_prefix(b"--") else {
            command = command.find_subcommand(&arg).unwrap_or(command);
            respelled.push(arg);
            continue;
        };
        let name_length = flag.iter().take_while(|&&byte| byte != b'=').count();
        let (name, value) = flag.split_at(name_length);
        let Some((declared, long)) = find_flag(command, &String::from_utf8_lossy(name)) else {
            respelled.push(arg);
            continue;
        };
        respelled.push(OsString::from_vec([b"--", long.as_bytes(), value].concat()));
        if value.is_empty() && declared.get_num_args().is_some_and(|n| n.min_values() > 0) {
            respelled.extend(args.next());
        }
    }
    respelled.extend(args);
    respelled
}

fn find_flag<'a>(command: &'a clap::Command, typed: &str) -> Option<(&'a clap::Arg, &'a str)> {
    let typed = typed.replace('-', "_");
    command.get_arguments().find_map(|arg| {
        let aliases = arg.get_all_aliases().unwrap_or_default();
        let mut names = arg.get_long().into_iter().chain(aliases);
        Some((arg, names.find(|name| name.replace('-', "_") == typed)?))
    })
}

#[cfg(test)]
mod tests {
    use clap::{Arg, ArgAction};

    use super::*;

    fn respell(line: &str) -> String {
        let switch = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
        let run = clap::Command::new("run")
            .arg(switch("dry-run"))
            .arg(Arg::new("dir").long("results_dir"));
        let command = clap::Command::new("runner")
            .arg(switch("print_path").global(true))
            .subcommand(run);
        let args = respell_flags(command, line.split(' ').map(OsString::from));
        args.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn flags_take_either_separator() {
        assert_eq!(
            respell("runner --print-path run --dry_run --print-path --results-dir=a-b_c"),
            "runner --print_path run --dry-run --print_path --results_dir=a-b_c"
        );
    }

    #[test]
    fn values_and_trailing_commands_stay_as_typed() {
        let line = "runner run --results_dir --dry_run --no-such_flag -- ls --dry_run";
        assert_eq!(respell(line), line);
    }

    #[test]
    fn declarations_are_consistent() {
        Cli::command().debug_assert();
    }
}
