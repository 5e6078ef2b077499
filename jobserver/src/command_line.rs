//! What the two programs' command lines share.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Command;
use itertools::Itertools;

pub fn parse<T: clap::Parser>() -> T {
    T::from_arg_matches(&of::<T>().get_matches()).unwrap_or_else(|error| error.exit())
}

pub fn of<T: clap::Parser>() -> Command {
    finish(T::command())
}

/// Makes `_` and `-` interchangeable in long flags, and puts a heading on the examples.
fn finish(command: Command) -> Command {
    let examples = examples(&command);
    let heading = if examples.len() > 1 {
        "Examples"
    } else {
        "Example"
    };
    command
        .after_help(format!("{heading}:\n  {}", examples.iter().format("\n  ")))
        .mut_args(
            |arg| match arg.get_long().map(|long| long.replace('_', "-")) {
                Some(alias) if arg.get_long() != Some(&alias) => arg.alias(alias),
                _ => arg,
            },
        )
        .mut_subcommands(finish)
}

/// The lines of a command's `after_help`, or else the examples of its subcommands.
fn examples(command: &Command) -> Vec<String> {
    match command.get_after_help() {
        Some(text) => text.to_string().lines().map(String::from).collect(),
        None => command.get_subcommands().flat_map(examples).collect(),
    }
}

pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    // A bare broken pipe is from stdout: the reader, such as `head`, has seen enough.
    let cause = error.chain().next().and_then(|first| first.downcast_ref());
    if cause.map(io::Error::kind) == Some(ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

/// Panics unless the help of `program` and of each subcommand ends with examples that run it.
#[cfg(test)]
pub fn check_examples(program: &clap::Command) {
    fn check(program: &clap::Command, command: &clap::Command, path: &[&str]) {
        let help = command.get_after_help().unwrap_or_default().to_string();
        assert!(help.trim().lines().count() > 1, "{path:?} has no example");
        for line in help.lines().skip(1) {
            let parsed = program
                .clone()
                .try_get_matches_from(shlex::split(line).unwrap());
            let parsed = parsed.unwrap_or_else(|error| panic!("{line}: {error}"));
            let run = path.iter().try_fold(&parsed, |parent, name| {
                parent
                    .subcommand()
                    .filter(|child| child.0 == *name)
                    .map(|child| child.1)
            });
            assert!(run.is_some(), "{line} does not run {path:?}");
        }
        for child in command.get_subcommands() {
            check(program, child, &[path, &[child.get_name()]].concat());
        }
    }
    check(program, program, &[]);
}
