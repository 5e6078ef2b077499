//! What the two programs' command lines share.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;

/// Parses this process's arguments, in whose long flags `_` and `-` are interchangeable.
pub fn parse<T: clap::Parser>() -> T {
    let matches = with_hyphens(T::command()).get_matches();
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn with_hyphens(command: clap::Command) -> clap::Command {
    let command = command.mut_args(|arg| match arg.get_long() {
        Some(long) if long.contains('_') => {
            let alias: &str = long.replace('_', "-").leak();
            arg.alias(alias)
        }
        _ => arg,
    });
    command.mut_subcommands(with_hyphens)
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
        assert!(help.lines().count() > 1, "{path:?} has no example");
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
