//! The machine that the runner itself runs on: its tools, packages and cache.

pub mod apt;
pub mod bundle;
pub mod cache;
pub mod debian;
pub mod draft;
mod keyring;
mod mirror;
pub mod mongodb;
mod needs;
pub mod packages;
pub mod spec_cpu;
pub mod tool;
pub mod toolchain;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use needs::{Need, require};

/// For what the runner keeps that, unlike its cache, it cannot make again.
pub fn state_dir() -> Result<PathBuf> {
    let state = dirs::state_dir().context("no state folder; set HOME or XDG_STATE_HOME")?;
    Ok(state.join("0sim"))
}
