//! A queue of experiments for a pool of machines.
//!
//! ```text
//! j ── request ──▶ server ── order ──▶ step runner ──▶ runner
//!                  │      ◀── exit ──  (here, or under Slurm)
//!                  └─▶ SQLite
//! ```
//!
//! The server decides in the database first and acts afterwards, and every action is safe to
//! repeat. So it has no way to shut down but to die, and no recovery apart from its usual work.

pub mod client;
mod command_line;
mod edit;
mod executor;
mod job;
mod log;
mod machine;
mod private;
mod protocol;
pub mod server;
mod template;
mod time;
mod transport;
