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
    let cause = error.chain().next().and_then(|it| it.downcast_ref());
    if cause.map(io::Error::kind) == Some(ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
