//! The instruments. Each can measure any of the [applications](crate::apps).

mod allocation;
pub mod far_memory;
mod perf;
pub mod policy;
mod system_wide;
pub mod translation;
pub mod trap;
mod walks;
