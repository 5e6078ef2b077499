//! Running a step of a job, so that it happens at most once and outlives the server.
//!
//! A step is a [`Folder`]. The server puts an order there, and an executor starts a step runner for
//! it, here or under Slurm. The first step runner to claim the folder runs the order and leaves an
//! exit record. So starting a second step runner is harmless, and anyone can tell how a step stands.

mod folder;
pub mod local;
pub mod slurm;
pub mod step_runner;
mod tree;

pub use folder::{Claim, Exit, Fetch, Folder, Order, Progress, Status};
