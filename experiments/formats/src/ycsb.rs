//! A key-value server under a load in the style of YCSB.

use serde::{Deserialize, Serialize};

/// The result file with YCSB's report lines.
pub const EXTENSION: &str = "ycsb";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ycsb {
    pub server: Server,
    pub record_bytes: u64,
    pub operations: u64,
    /// The share of operations that read. The rest update.
    pub reads: f64,
    /// Keys are otherwise Zipfian.
    pub uniform: bool,
}

impl Ycsb {
    /// A record holds its key and its version.
    pub const LEAST_RECORD_BYTES: u64 = 16;
    /// memcached's largest chunk.
    pub const MOST_RECORD_BYTES: u64 = 523_800;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Server {
    Memcached,
    Redis,
}
