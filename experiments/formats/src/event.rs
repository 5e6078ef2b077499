//! What a run tells those who watch it, one JSON object a line.

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::summary::{Kept, Summary};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Phase(Phase),
    Progress(Progress),
    Warning(String),
    /// Shows that the link is alive when there is no news. It is never stored.
    Heartbeat,
    /// The last event: the results are whole and the host is restored.
    End(Box<Summary>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Boot,
    Restore,
    Calibrate,
    HostBuild,
    Warmup,
    Prepare,
    /// The guest is stopped, for a debugger that comes to this port of the workstation.
    Debugger(u16),
    Workload,
    /// The workload is the user's, and its output is theirs to see.
    Program,
    /// The same, and it takes the user's input.
    PipedProgram,
    /// The same, on a terminal.
    Terminal,
    Save,
    Collect,
}

impl Phase {
    /// Its name in `.time`.
    pub fn label(self) -> &'static str {
        match self {
            Phase::Boot | Phase::Restore => "Start VM",
            Phase::Calibrate => "Calibrate",
            Phase::HostBuild => "Start host build",
            Phase::Warmup => "Warmup",
            Phase::Prepare => "Prepare",
            Phase::Debugger(_) => "Await debugger",
            Phase::Workload | Phase::Program | Phase::PipedProgram | Phase::Terminal => "Workload",
            Phase::Save => "Save snapshot",
            Phase::Collect => "Collect",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub filled_bytes: u64,
    pub total_bytes: u64,
    pub compression_ratio: Option<f64>,
}

/// What a run's events have come to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStatus {
    pub stem: String,
    /// In seconds since 1970.
    pub started: u64,
    pub guest: Option<Size>,
    pub label: Option<String>,
    /// Its supervisor is alive.
    pub supervised: bool,
    /// Present while its guest outlives it.
    pub kept: Option<Lease>,
    /// How many there have been before the end.
    pub events: usize,
    pub phase: Option<Phase>,
    pub progress: Option<Progress>,
    /// Present once it has ended.
    pub summary: Option<Summary>,
}

impl RunStatus {
    pub fn is_paused(&self) -> bool {
        self.kept.is_some_and(|lease| lease.state == Kept::Paused)
    }

    /// Whether its guest is past what a further command must not disturb, such as its boot.
    pub fn admits_visitors(&self) -> bool {
        use Phase::{PipedProgram, Program, Terminal, Workload};
        self.kept.is_some()
            || matches!(
                self.phase,
                Some(Workload | Program | PipedProgram | Terminal)
            )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub state: Kept,
    /// In seconds since 1970.
    pub until: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotStatus {
    pub name: String,
    /// In seconds since 1970.
    pub saved: u64,
    pub bytes: u64,
    /// The flags that ask for a guest of its shape; `None` if it cannot be read.
    pub flags: Option<String>,
}
