//! The command line. Nothing else in the runner depends on this module.

mod cache;
mod clean;
mod demo;
mod experiment;
mod manual;
mod pages;
mod plot;
mod runs;
mod snapshot;
mod tools;
mod visit;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::parse::{self, examples};
use crate::studies::{bench, compare, papers, profile, scale, scan};
use crate::{exp, kernel, lab, setup};

/// Run a terabyte guest on a small host, and trust the timings inside.
#[derive(Parser)]
#[command(version, override_help = overview())]
pub struct Cli {
    /// End a successful run with a `RESULTS:` line on stdout, for the job server.
    #[arg(long = "print_results_path", global = true)]
    print_results_path: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "only one is ever made")]
enum Command {
    /// Go from nothing to a figure: make a lab, fill 8 times its memory, and boot a terabyte in it.
    #[command(after_help = examples(&["demo"]))]
    Demo(demo::Command),
    /// Manage local virtual machines that stand in for a server.
    #[command(subcommand)]
    #[command(after_help = examples(&["lab up big --memory 4G --clock counted", "lab ssh big -- free -h", "lab status", "lab down big", "lab destroy big"]))]
    Lab(lab::cli::Command),
    /// Say what would work on a host, and what to do about the rest. It changes nothing.
    #[command(after_help = examples(&["doctor rack7 ann"]))]
    Doctor(setup::doctor::Command),
    /// Make a host ready for experiments: packages, swap, the guest, the store and the guest clock.
    #[command(visible_alias = "setup")]
    #[command(after_help = examples(&["setup00000 rack7 ann --swap_size 100G"]))]
    Setup00000(setup::Command),
    /// Give a host's guests the instrumented kernel that some experiments need.
    #[command(visible_alias = "setup_instrumented")]
    #[command(after_help = examples(&["setup00001 lab sim instrumented"]))]
    Setup00001(setup::guest_kernel::Instrumented),
    /// Give a host's guests a kernel built from any git repository, folder or tarball.
    #[command(visible_alias = "setup_kernel")]
    #[command(after_help = examples(&["setup00002 lab sim ~/linux +CONFIG_LRU_GEN -CONFIG_ZSWAP", "setup00002 lab sim --https https://example.org/linux.git v6.12 --tag"]))]
    Setup00002(setup::guest_kernel::Custom),
    /// Give a host and its guests the kernel with CBMM, with options of your choice. It reboots.
    #[command(visible_alias = "setup_cbmm")]
    #[command(after_help = examples(&["setup00003 lab sim +CONFIG_SHUFFLE_PAGE_ALLOCATOR -CONFIG_MITIGATION_RETPOLINE"]))]
    Setup00003(setup::cbmm_kernel::Cbmm),
    /// Prepare for --hawkeye, our version of HawkEye's policy. It is setup00003 with no options.
    #[command(visible_alias = "setup_hawkeye")]
    #[command(after_help = examples(&["setup00004 lab sim --guest_only"]))]
    Setup00004(setup::cbmm_kernel::Plain),
    /// Undo setup, rebooting the host into its distribution's kernel. Results stay.
    #[command(after_help = examples(&["teardown rack7 ann"]))]
    Teardown(setup::teardown::Command),
    /// Prepare a host by hand, and leave a guest running on it.
    #[command(after_help = examples(&["manual lab sim --vm --vm_size 64"]))]
    Manual(manual::Command),
    #[command(flatten)]
    Experiment(exp::Command),
    /// Run a further command in a guest that is running or was kept, and exit with its status.
    #[command(after_help = examples(&["exec lab sim -- numactl --hardware", "exec lab sim 5f3a9c1e -t -- top"]))]
    Exec(visit::Exec),
    /// Let a debugger into a guest that was kept, as after a crash.
    #[command(after_help = examples(&["gdb lab sim --port 2345"]))]
    Gdb(visit::Gdb),
    /// Repeat a run with the settings that its results record.
    #[command(after_help = examples(&["rerun results/STEM.json --label again"]))]
    Rerun(experiment::Rerun),
    /// List or remove the guests that --save has left on a host.
    #[command(subcommand)]
    #[command(after_help = examples(&["snapshot ls lab sim", "snapshot rm lab sim filled"]))]
    Snapshot(snapshot::Command),
    #[command(flatten)]
    Runs(runs::Command),
    /// Remove the results and logs of your old runs from a host.
    #[command(after_help = examples(&["clean rack7 ann --older_than 30d", "clean rack7 ann 5f3a9c1e"]))]
    Clean(clean::Command),
    /// Run an experiment at several sizes, and see how each of its figures grows.
    #[command(after_help = examples(&["scale 16 64 256 1T -o scale.png -- run lab sim --vm_size {size} --copy bench -- ./bench", "scale results"]))]
    Scale(scale::Command),
    /// Run ordinary operations at several sizes, and rank the kernel's functions by how they grow.
    #[command(after_help = examples(&["scan lab sim", "scan lab sim --only hotplug,boot --sizes 256G,1T,4T --kernel debian:6.12 --kernel debian:latest"]))]
    Scan(scan::Command),
    /// Say whether one group of runs is better or worse than another.
    #[command(after_help = examples(&["compare results/before results/after", "compare old/bzImage ~/linux -- run lab sim --kernel {side} --copy bench -- ./bench"]))]
    Compare(compare::Command),
    /// Draw a figure, or make a table, from results.
    #[command(after_help = examples(&["plot memcached_gen_data-time_per_op '1 TiB:big.out' '64 GiB:small.out' -o figure.pdf", "plot perf runtimes.csv -o runtimes.svg", "plot data-converter run.out run.csv --memcached"]))]
    Plot(plot::Command),
    /// Put runs on one page: their figures, outcomes, fidelity and settings.
    #[command(after_help = examples(&["report results -o report.html"]))]
    Report(plot::ReportCommand),
    /// CBMM's post-processing tools. Each is also a command of its own, as in `runner read-pftrace`.
    #[command(subcommand, after_help = examples(tools::EXAMPLES))]
    Cbmm(tools::Tool),
    #[command(flatten)]
    Tool(tools::Tool),
    /// Measure what huge pages are worth to each part of a workload, and write its CBMM profile.
    #[command(after_help = examples(&["profile lab sim -o canneal.csv -- --vm_size 4 canneal --rand 1000000"]))]
    Profile(profile::Command),
    /// Run all of the 0sim paper, or of CBMM's, at one scale, and report which of its findings hold.
    #[command(after_help = examples(&["reproduce lab sim --size 32 --only fig6,table4", "reproduce lab sim --paper cbmm --size 2 --fill 256M --only canneal,memcached"]))]
    Reproduce(papers::Command),
    /// Measure 0sim against its targets.
    #[command(after_help = examples(&["bench speed --only touch-stock"]))]
    Bench(bench::Command),
    /// Show or prune the kernels and disks that this machine has built.
    #[command(after_help = examples(&["cache show", "cache prune --unused_for 30d"]))]
    Cache(cache::Command),
    /// Write a series of 0sim's kernel changes as whole patches, for `git am` or a mailing list.
    #[command(name = "export_patches", after_help = examples(&["export_patches host outgoing"]))]
    ExportPatches {
        #[arg(value_parser = clap::builder::PossibleValuesParser::new(kernel::series_names()))]
        series: String,
        dir: PathBuf,
    },
    /// Print completions for a shell.
    #[command(after_help = examples(&["completions bash"]))]
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder.
    #[command(after_help = examples(&["man ~/.local/share/man/man1"]))]
    Man { dir: PathBuf },
}

impl Cli {
    /// Parses this process's arguments, and exits with status 2 if they are wrong.
    pub fn from_command_line() -> Self {
        let parser = Self::parser();
        let args = follow_link(&parser, std::env::args_os().collect());
        let matches = parser.get_matches_from(args);
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub fn parser() -> clap::Command {
        parse::with_either_separator(Self::command().mut_subcommands(tools::add_example))
    }

    pub fn run(self) -> Result<()> {
        let print_results_path = self.print_results_path;
        match self.command {
            Command::Demo(command) => command.run(),
            Command::Lab(command) => command.run(),
            Command::Doctor(command) => command.run(),
            Command::Setup00000(command) => command.run(),
            Command::Setup00001(command) => command.run(),
            Command::Setup00002(command) => command.run(),
            Command::Setup00003(command) => command.run(),
            Command::Setup00004(command) => command.run(),
            Command::Teardown(command) => command.run(),
            Command::Manual(command) => command.run(),
            Command::Experiment(command) => {
                experiment::run(&command.request()?, print_results_path)
            }
            Command::Rerun(command) => experiment::run(&command.request()?, print_results_path),
            Command::Exec(command) => command.run(),
            Command::Gdb(command) => command.run(),
            Command::Snapshot(command) => command.run(),
            Command::Runs(command) => command.run(print_results_path),
            Command::Clean(command) => command.run(),
            Command::Scale(command) => command.run(),
            Command::Scan(command) => command.run(),
            Command::Compare(command) => command.run(),
            Command::Plot(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Cbmm(tool) | Command::Tool(tool) => tools::run(tool),
            Command::Profile(command) => command.run(),
            Command::Reproduce(command) => command.run(),
            Command::Bench(command) => command.run(),
            Command::Cache(command) => command.run(),
            Command::ExportPatches { series, dir } => {
                let print = |path: &PathBuf| writeln!(io::stdout(), "{}", path.display());
                Ok(kernel::export(&series, &dir)?.iter().try_for_each(print)?)
            }
            Command::Completions { shell } => pages::print_completions(Self::command(), shell),
            Command::Man { dir } => pages::write_man_pages(Self::parser(), &dir),
        }
    }
}

/// `runner --help`, which puts the commands in groups so that they fit a screen.
fn overview() -> String {
    let experiments = exp::Template::command();
    let name = |command: &clap::Command| {
        let alias = command.get_visible_aliases().next()?;
        Some(format!("  {:27}", format!("{command} ({alias})")))
    };
    let names: Vec<String> = experiments.get_subcommands().filter_map(name).collect();
    let rows: Vec<String> = names
        .chunks(3)
        .map(|row| row.concat().trim_end().into())
        .collect();
    include_str!("overview.txt").replace("{numbered}", &rows.join("\n"))
}

/// A link to the runner that is named after a command runs that command. The job server's mappers
/// need this, since they are given no arguments.
fn follow_link(parser: &clap::Command, mut args: Vec<OsString>) -> Vec<OsString> {
    let name = args
        .first()
        .and_then(|program| Path::new(program).file_stem()?.to_str());
    if let Some(command) = name.filter(|name| parser.find_subcommand(name).is_some()) {
        let words = ["runner".into(), command.into()];
        args.splice(..1, words);
    }
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_consistent() {
        Cli::parser().debug_assert();
    }

    #[test]
    fn the_overview_fits_a_screen_and_names_every_command() {
        let overview = overview();
        assert!(overview.lines().count() <= 40 && overview.lines().all(|line| line.len() <= 100));
        let words: Vec<&str> = overview.split([' ', '\n', ',', '(', ')']).collect();
        for command in Cli::command().get_subcommands() {
            let is_tool = tools::Tool::has_subcommand(command.get_name());
            for name in command.get_name_and_visible_aliases() {
                assert_eq!(words.contains(&name), !is_tool, "{name} in overview.txt");
            }
        }
    }

    #[test]
    fn every_command_has_examples_that_parse_but_for_the_readers_files() {
        for command in Cli::parser().get_subcommands() {
            let examples = command.get_after_help().map(ToString::to_string);
            for line in examples
                .unwrap_or_else(|| panic!("{command} has no example"))
                .lines()
                .skip(1)
            {
                if let Err(error) = Cli::parser().try_get_matches_from(shlex::split(line).unwrap())
                {
                    assert!(error.to_string().contains("cannot read"), "{line}: {error}");
                }
            }
        }
    }

    #[test]
    fn a_link_stands_for_the_command_that_it_is_named_after() {
        let follow = |program: &str| follow_link(&Cli::parser(), vec![program.into(), "-h".into()]);
        assert_eq!(follow("bin/extract-mmu"), ["runner", "extract-mmu", "-h"]);
        assert_eq!(follow("./0sim"), ["./0sim", "-h"]);
    }
}
