//! Everything that one part of 0sim writes and another reads.
//!
//! ```text
//! runner ── job ──▶ supervisor ── message ──▶ agent
//!        ◀─ event ─            ◀─ message ──
//!                       └─▶ summary, lines ─▶ plotting
//! ```

pub mod app;
pub mod cg;
pub mod channel;
pub mod event;
pub mod far_memory;
pub mod job;
pub mod kernel;
pub mod lines;
pub mod message;
pub mod monitor;
pub mod node;
pub mod paths;
pub mod policy;
pub mod procfs;
pub mod program;
pub mod receipt;
pub mod sampling;
pub mod size;
pub mod spreadsheet;
pub mod summary;
pub mod survey;
pub mod sysfs;
pub mod translation;
pub mod workload;
pub mod ycsb;

pub use size::Size;
