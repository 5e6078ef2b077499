//! The numbered experiments, one a file.

pub mod exp00000;

use anyhow::Result;

use crate::harness;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fill a guest's memory with memcached, or by touching every page, and time it.
    Exp00000(harness::Command<exp00000::Fill>),
}

impl Command {
    pub fn run(self, print_results_path: bool) -> Result<()> {
        match self {
            Self::Exp00000(command) => command.run(print_results_path),
        }
    }
}
