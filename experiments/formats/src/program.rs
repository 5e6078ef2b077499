//! The user's own programs as workloads.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Where commands start in the guest, and their `HOME`.
pub const WORK_DIR: &str = "/root";
/// Holds the process id of the user's command, or else of the built-in workload, for monitors.
pub const PID_FILE: &str = "/run/command.pid";
/// The name of the virtio-serial port that carries a shell's terminal.
pub const TERMINAL_PORT: &str = "org.0sim.terminal";

/// The result files of a command's standard output and error.
pub const STREAMS: [&str; 2] = ["out", "err"];
/// The result file that is an archive of the collected paths.
pub const COLLECTED: &str = "tar";
/// The summary's fact for a command's status, as a shell gives it: 128 + N after signal N.
pub const EXIT_STATUS: &str = "exit_status";

/// A program and its arguments.
pub type Words = Vec<String>;
pub type Environment = BTreeMap<String, String>;

/// All that comes before the timed command, in this order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prepare {
    pub env: Environment,
    pub steps: Vec<Words>,
    pub services: Vec<Service>,
    pub warmup: Vec<Words>,
}

/// A program that runs in the background for as long as the guest does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub command: Words,
    /// Is tried until it succeeds.
    pub ready: Option<Words>,
    /// How long that may take, on the guest's clock.
    pub patience: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub words: Words,
    pub env: Environment,
    /// Gives it a terminal on [`TERMINAL_PORT`], in place of [`STREAMS`].
    pub terminal: bool,
    /// Paths to bring home, however it ends.
    pub collect: Vec<String>,
}

impl Program {
    pub fn new(words: Words) -> Self {
        Self {
            words,
            env: Environment::new(),
            terminal: false,
            collect: Vec::new(),
        }
    }
}

/// The frames that go to a terminal. The first is a `Resize`. What comes back is plain bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Typed {
    /// They are the payload.
    Keys,
    Resize {
        rows: u16,
        columns: u16,
    },
}
