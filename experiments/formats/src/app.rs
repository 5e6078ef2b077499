//! The applications. Each runs under any instrument: far memory, TLB counting or a policy.

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::cg::CgClass;
use crate::program::Program;
use crate::ycsb::{Server, Ycsb};

/// Below [`crate::program::WORK_DIR`], where the runner's files are unpacked.
pub const MONGODB_DIR: &str = "mongodb";
pub const SPEC_DIR: &str = "spec";

/// The process of [`App::Ballast`].
pub const BALLAST: &str = "0sim-ballast";

pub const CANNEAL_ELEMENT_BYTES: u64 = 56;
/// Linux cuts a process's name to this length.
const PROCESS_NAME_BYTES: usize = 15;

/// Each pass of an application does the same amount of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum App {
    /// The user's command, which is run from its start for each pass.
    Command(Program),
    /// Random updates of a table.
    Gups { size: Size, updates: u64 },
    /// A breadth-first search of a Kronecker graph.
    Graph500 { size: Size },
    /// An iteration of the largest class of NAS CG that fits.
    Cg { size: Size },
    /// Stores to every page of random 2 MiB chunks.
    ThpUbmk { size: Size, repetitions: u64 },
    /// Simulated annealing of a random netlist.
    Canneal { elements: u32 },
    /// A product of two matrices.
    Matrix { bytes: u64 },
    /// Pins memory, touches it and gives it back.
    Memhog { bytes: u64 },
    /// Each pass takes this much more memory, and keeps it.
    Ballast { bytes: u64 },
    /// Debian's MariaDB, under sysbench's transactions that read and write.
    Mariadb { size: Size, transactions: u64 },
    /// Debian's xz, on generated text.
    Xz { size: Size, level: u8 },
    /// A benchmark of SPEC CPU 2017.
    Spec(Spec),
    /// A key-value server under a YCSB-style load.
    Server { load: Ycsb, records: u64 },
    /// The same beside a `Matrix` and a `Memhog` of the server's size, which repeat without end.
    Mix { load: Ycsb, records: u64 },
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

impl App {
    /// The names of the application's processes, with the chief one first.
    pub fn processes(&self) -> Vec<&str> {
        vec![match self {
            Self::Command(program) => {
                let name = program.words[0].rsplit('/').next().unwrap_or_default();
                name.get(..PROCESS_NAME_BYTES).unwrap_or(name)
            }
            Self::Gups { .. } => "gups",
            Self::Graph500 { .. } => "graph500",
            Self::Cg { .. } => "cg",
            Self::ThpUbmk { .. } => "thp_ubmk",
            Self::Canneal { .. } => "canneal",
            Self::Matrix { .. } => "matrix_mult2",
            Self::Memhog { .. } => "memhog",
            Self::Ballast { .. } => BALLAST,
            Self::Mariadb { .. } => "mariadbd",
            Self::Xz { .. } => "xz",
            Self::Spec(spec) => &spec.benchmark,
            Self::Server { load, .. } => load.server.program(),
            Self::Mix { load, .. } => return vec![load.server.program(), "matrix_mult2", "memhog"],
        }]
    }

    /// The memory that the application is known to need.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Gups { size, .. }
            | Self::Graph500 { size }
            | Self::Mariadb { size, .. }
            | Self::ThpUbmk { size, .. } => size.bytes(),
            Self::Cg { size } => CgClass::within(*size).bytes(),
            Self::Canneal { elements } => u64::from(*elements) * CANNEAL_ELEMENT_BYTES,
            Self::Matrix { bytes } | Self::Memhog { bytes } | Self::Ballast { bytes } => *bytes,
            Self::Command(_) | Self::Xz { .. } | Self::Spec(_) => 0,
            Self::Server { load, .. } if load.server == Server::Mongodb => 0,
            Self::Server { load, records } => records * load.record_bytes,
            Self::Mix { load, records } => 3 * records * load.record_bytes,
        }
    }

    /// The same application with this much data. A command and a SPEC benchmark bring their own.
    pub fn with_size(mut self, data: Size) -> Self {
        match &mut self {
            Self::Gups { size, .. }
            | Self::Graph500 { size }
            | Self::Cg { size }
            | Self::ThpUbmk { size, .. }
            | Self::Mariadb { size, .. }
            | Self::Xz { size, .. } => *size = data,
            Self::Canneal { elements } => {
                *elements = u32::try_from(data.bytes() / CANNEAL_ELEMENT_BYTES).unwrap_or(u32::MAX);
            }
            Self::Matrix { bytes } | Self::Memhog { bytes } | Self::Ballast { bytes } => {
                *bytes = data.bytes()
            }
            Self::Server { load, records } => *records = (data.bytes() / load.record_bytes).max(1),
            Self::Mix { load, records } => *records = (data.bytes() / 3 / load.record_bytes).max(1),
            Self::Command(_) | Self::Spec(_) => {}
        }
        self
    }
}
