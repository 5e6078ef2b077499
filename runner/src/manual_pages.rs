//! Shell completions and man pages, generated from the command line.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::Cli;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print completions for a shell.
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder.
    Man { dir: PathBuf },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "runner", &mut script);
                Ok(io::Write::write_all(&mut io::stdout(), &script)?)
            }
            Self::Man { dir } => fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
                .with_context(|| format!("cannot write in {}", dir.display())),
        }
    }
}
