//! A study of memory-management policies, as CBMM's are: an application, the policy that it runs
//! under, and what is collected meanwhile.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::program::WORK_DIR;
use crate::ycsb::{Server, Ycsb};

pub const THP: &str = "/sys/kernel/mm/transparent_hugepage";
pub const MM_ECON: &str = "/sys/kernel/mm/mm_econ";
pub const ASYNCZERO: &str = "/sys/module/asynczero/parameters";
pub const KDAMONDS: &str = "/sys/kernel/mm/damon/admin/kdamonds";

/// Below [`WORK_DIR`], where the runner's files are unpacked.
pub const MONGODB_DIR: &str = "mongodb";
pub const SPEC_DIR: &str = "spec";

/// The summary's fact for the time that the paper compares.
pub const RUNTIME: &str = "runtime_seconds";

pub fn profile_path(process: &str) -> String {
    format!("{WORK_DIR}/{process}.profile")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Study {
    pub app: App,
    pub policy: Policy,
    /// The percentage of free memory to fragment first.
    pub fragmentation: Option<u8>,
    /// The process that collectors watch.
    pub watched: String,
    pub collectors: Vec<Collector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub mm_econ: bool,
    /// The processes that have a [`profile_path`].
    pub profiled: Vec<String>,
    pub asynczero: bool,
    pub hawkeye: bool,
    /// The process whose mostly-zero huge pages are split.
    pub debloated: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum App {
    Own(Own),
    /// Debian's, on generated text.
    Xz {
        size: Size,
        level: u8,
    },
    Spec(Spec),
    Server {
        load: Ycsb,
        records: u64,
    },
    /// redis under that load, beside two other processes of its size.
    Mix {
        load: Ycsb,
        records: u64,
    },
}

/// A program that is a part of the agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Own {
    ThpUbmk {
        size: Size,
        repetitions: u64,
    },
    Canneal {
        elements: u32,
    },
    /// These two go on until they are killed.
    Matrix {
        bytes: u64,
    },
    Memhog {
        bytes: u64,
    },
}

/// The first command of the SPEC CPU 2017 run folder in [`SPEC_DIR`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub benchmark: String,
    /// For xz: how many MiB to compress.
    pub mib: Option<u64>,
    /// For xz: an archive in that folder, in place of SPEC's.
    pub input: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Collector {
    Smaps(Duration),
    UsedPages(Duration),
    Counters,
    /// At the end, and at this interval too.
    Histograms(Option<Duration>),
    Trace {
        cycles: u64,
    },
    /// The same trace, as the original's BPF script prints it.
    Latencies {
        nanos: u64,
    },
    Damon(Sampling),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub sample_us: u64,
    pub aggregate_us: u64,
}

impl Own {
    pub fn name(self) -> &'static str {
        match self {
            Self::ThpUbmk { .. } => "thp_ubmk",
            Self::Canneal { .. } => "canneal",
            Self::Matrix { .. } => "matrix_mult2",
            Self::Memhog { .. } => "memhog",
        }
    }
}

impl App {
    pub const CANNEAL_ELEMENT_BYTES: u64 = 56;

    /// The names of its processes, with the chief one first.
    pub fn processes(&self) -> Vec<&str> {
        match self {
            Self::Own(own) => vec![own.name()],
            Self::Xz { .. } => vec!["xz"],
            Self::Spec(spec) => vec![&spec.benchmark],
            Self::Server { load, .. } => vec![load.server.program()],
            Self::Mix { .. } => vec![Server::Redis.program(), "matrix_mult2", "memhog"],
        }
    }

    /// The least memory that it holds.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Own(Own::ThpUbmk { size, .. }) => size.bytes(),
            Self::Own(Own::Canneal { elements }) => {
                u64::from(*elements) * Self::CANNEAL_ELEMENT_BYTES
            }
            Self::Own(Own::Matrix { bytes } | Own::Memhog { bytes }) => *bytes,
            Self::Xz { .. } | Self::Spec(_) => 0,
            Self::Server { load, .. } if load.server == Server::Mongodb => 0,
            Self::Server { load, records } => records * load.record_bytes,
            Self::Mix { load, records } => 3 * records * load.record_bytes,
        }
    }
}
