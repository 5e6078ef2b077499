//! What is run under emulated far memory, or has its TLB misses counted.

use serde::{Deserialize, Serialize};

use crate::program::Program;
use crate::ycsb::Ycsb;

/// A built-in one is made once for each size, and then does the same amount of work in each pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// Is run from its start for each pass.
    Command(Program),
    /// Random updates of a table.
    Gups {
        updates: u64,
    },
    /// A breadth-first search of a Kronecker graph.
    Graph500,
    /// An iteration of the largest class of NAS CG that fits.
    Cg,
    Server(Ycsb),
}
