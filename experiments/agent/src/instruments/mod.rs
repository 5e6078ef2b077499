//! The instruments. Each can measure any of the [applications](crate::apps).

pub mod far_memory;
mod perf;
pub mod policy;
pub mod translation;
pub mod trap;
mod walks;
