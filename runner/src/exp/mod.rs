//! The experiments, one a file.

pub mod exp00000;
pub mod stress;

use crate::harness::{self, Request};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fill a guest's memory with memcached, or by touching every page, and time it.
    Exp00000(harness::Command<exp00000::Fill>),
    /// Overwrite a guest's memory from all cores and the disk, and check every byte.
    Stress(harness::Command<stress::Stress>),
}

impl Command {
    pub fn request(&self) -> &dyn Request {
        match self {
            Self::Exp00000(command) => command,
            Self::Stress(command) => command,
        }
    }
}
