//! What `--flamegraph` sampled: pictures of one run, and the growth of each function over several.

mod flame;
mod ranking;
mod scan;
mod trend;

pub use flame::Stacks;
pub use ranking::Ranking;
pub use scan::Scan;

pub(crate) use flame::section;
