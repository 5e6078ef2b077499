//! A key-value server under a load in the style of YCSB.

use serde::{Deserialize, Serialize};

/// The result file with YCSB's report lines.
pub const EXTENSION: &str = "ycsb";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ycsb {
    pub server: Server,
    pub record_bytes: u64,
    pub operations: u64,
    pub shares: Shares,
    pub keys: Distribution,
    /// With glibc's allocator, memcached's mappings grow too slowly for any fault to be a huge one.
    pub preloads_jemalloc: bool,
}

/// Of all operations. The rest are insertions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    pub read: f64,
    pub update: f64,
    pub scan: f64,
    pub read_modify_write: f64,
}

impl Shares {
    pub fn of(read: f64, update: f64) -> Self {
        Self {
            read,
            update,
            ..Self::default()
        }
    }

    pub fn insert(self) -> f64 {
        1.0 - self.read - self.update - self.scan - self.read_modify_write
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Zipfian,
    Uniform,
    /// Zipfian, with the newest record the most popular.
    Latest,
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
    Mongodb,
}

impl Server {
    pub fn program(self) -> &'static str {
        match self {
            Self::Memcached => "memcached",
            Self::Redis => "redis-server",
            Self::Mongodb => "mongod",
        }
    }
}
