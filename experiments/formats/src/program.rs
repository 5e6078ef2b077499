//! The user's own programs as workloads.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Where commands start in the guest, and their `HOME`.
pub const WORK_DIR: &str = "/root";
/// The variable that gives commands the guest's size.
pub const GUEST_BYTES: &str = "GUEST_BYTES";
/// What a probe's work is a share of. It is the guest's size, unless a scan scales it down.
pub const LOAD_BYTES: &str = "LOAD_BYTES";
/// Holds the process id of the user's command, or else of the built-in workload, for monitors.
pub const PID_FILE: &str = "/run/command.pid";
/// The name of the virtio-serial port that carries a command's terminal or input.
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
    pub input: Input,
    /// Paths to bring home, however it ends.
    pub collect: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    None,
    /// The runner's own standard input.
    Pipe,
    /// A terminal, which takes the program's output too.
    Terminal,
}

impl Program {
    pub fn new(words: Words) -> Self {
        Self {
            words,
            env: Environment::new(),
            input: Input::None,
            collect: Vec::new(),
        }
    }
}

/// The frames of a program's input. A terminal's begin with a `Resize`, and have no `End`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Typed {
    /// They are the payload.
    Keys,
    Resize {
        rows: u16,
        columns: u16,
    },
    End,
}

/// The frames that answer `runner exec`, which sends a [`Program`] and then its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shown {
    /// The payload is more of the standard output.
    Out,
    Err,
    /// The last frame. Its status is as for [`EXIT_STATUS`].
    Exit(u8),
}
