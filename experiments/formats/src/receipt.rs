//! What a runner leaves for the job server, which can then find the run even if the runner dies.

use serde::{Deserialize, Serialize};

use crate::summary::Blame;

/// The environment variable that names the file. It also marks a process as part of a job.
pub const VARIABLE: &str = "ZEROSIM_RECEIPT";

/// Ends the runner's complaint about a host whose key is not on file.
pub const UNKNOWN_HOST_KEY: &str = "check the fingerprint and accept it";

/// Written before the run starts, and again once its outcome is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub host: String,
    pub user: String,
    pub stem: String,
    /// Stored receipts call this field `fate`.
    #[serde(rename = "fate")]
    pub outcome: RunOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    /// The run may still be going on.
    Open,
    Completed,
    Failed(Blame),
}
