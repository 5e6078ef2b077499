//! Shell completions and man pages, generated from the command line.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print completions for a shell.
    Completions { shell: Shell },
    /// Write a man page for each command into a folder.
    Man { dir: PathBuf },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Completions { shell } => Ok(io::stdout().write_all(&completions(shell))?),
            Self::Man { dir } => fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
                .with_context(|| format!("cannot write in {}", dir.display())),
        }
    }
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "runner", &mut script);
    script
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_shell_completes_the_deepest_flags() {
        for &shell in Shell::value_variants() {
            let script = String::from_utf8(completions(shell)).unwrap();
            assert!(script.contains("spec_size"), "{shell}");
        }
    }
}
