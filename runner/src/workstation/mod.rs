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
pub mod tool;
pub mod toolchain;

pub use needs::{Need, require};
