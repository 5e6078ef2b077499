use std::io::{self, ErrorKind};
use std::process::ExitCode;

use runner::{cli::Cli, error, ui};

/// What a shell reports for a program that SIGPIPE ended.
const BROKEN_PIPE: u8 = 141;

fn main() -> ExitCode {
    match Cli::from_command_line().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) && ui::has_lost_a_reader() => BROKEN_PIPE.into(),
        Err(error) => {
            ui::error(&error);
            ExitCode::from(error::exit_code(&error))
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}
