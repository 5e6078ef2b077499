//! Shell completions and man pages, generated from the command line.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap_complete::Shell;

pub fn print_completions(command: clap::Command, shell: Shell) -> Result<()> {
    Ok(io::stdout().write_all(&completions(command, shell))?)
}

pub fn write_man_pages(command: clap::Command, dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(command, dir))
        .with_context(|| format!("cannot write in {}", dir.display()))
}

fn completions(mut command: clap::Command, shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "runner", &mut script);
    script
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, ValueEnum};

    use super::*;

    #[test]
    fn every_shell_completes_the_deepest_flags() {
        for &shell in Shell::value_variants() {
            let script = String::from_utf8(completions(crate::cli::Cli::command(), shell)).unwrap();
            assert!(script.contains("spec_size"), "{shell}");
        }
    }
}
