//! The workloads and their settings.

use serde::{Deserialize, Serialize};

use crate::Size;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Workload {
    Touch(Touch),
    Memcached(Memcached),
    Integrity(Integrity),
}

impl Workload {
    /// The memory it fills; `None` for all that is available.
    pub fn size(&self) -> Option<Size> {
        match self {
            Workload::Touch(Touch { size, .. })
            | Workload::Memcached(Memcached { size })
            | Workload::Integrity(Integrity { size, .. }) => *size,
        }
    }
}

/// Stores one byte in each page of a new anonymous mapping.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub size: Option<Size>,
    pub pattern: Pattern,
    pub prefault: bool,
    pub sampling: Sampling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Zeros,
    /// The page's number, modulo 256.
    Counter,
}

/// Which pages get a line in `.out`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sampling {
    /// None, and no other result is kept: a warm-up.
    Off,
    /// Evenly spaced ones, at most [`crate::lines::TouchLine::MAX_SAMPLES`].
    Even,
    Every,
}

/// Fills a memcached server with values of zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memcached {
    pub size: Option<Size>,
}

/// Writes seeded data from every core and through the disk, and checks all of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Integrity {
    pub size: Option<Size>,
    pub seed: u64,
    /// Only random bytes, in place of a mix with zeros, stray words and text.
    pub incompressible: bool,
}
