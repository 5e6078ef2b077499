//! Whose fault an error is, and so which status the runner exits with.
//!
//! Errors travel as [`anyhow::Error`]. One that carries no [`Failure`] is put down to the host,
//! the link or the workstation, unless the workstation has no room for what was asked.

use std::fmt::Display;
use std::io::{self, ErrorKind};

const WORKLOAD: u8 = 1;
const USAGE: u8 = 2;
const HOST: u8 = 3;
/// Makes `git bisect run` skip a commit. Every other failure would mark it bad.
const NO_VERDICT: u8 = 125;

/// An error that decides the exit status, however much context is added to it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    status: u8,
    message: String,
}

/// A reason to refuse a host.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (cause, remedy) = (cause.into(), remedy.into());
        Self { cause, remedy }
    }
}

/// The request is wrong, and would be on any host.
pub fn usage(message: impl Display) -> anyhow::Error {
    with_status(USAGE, message)
}

/// The workload ran and failed.
pub fn workload(message: impl Display) -> anyhow::Error {
    with_status(WORKLOAD, message)
}

/// The user's own command failed, and its status is passed on.
pub fn with_status(status: u8, message: impl Display) -> anyhow::Error {
    let message = format!("{message:#}");
    Failure { status, message }.into()
}

/// A comparison could not be made, whoever is at fault.
pub fn no_verdict(cause: anyhow::Error) -> anyhow::Error {
    let (status, message) = (NO_VERDICT, "there is no verdict".into());
    cause.context(Failure { status, message })
}

pub fn exit_code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<Failure>() {
        Some(failure) => failure.status,
        None if lacks_local_room(error) => USAGE,
        None => HOST,
    }
}

/// A host's errors arrive as text, so an [`io::Error`] is the workstation's.
fn lacks_local_room(error: &anyhow::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};

    let mut local = error
        .chain()
        .filter_map(|it| it.downcast_ref::<io::Error>());
    local.any(|it| matches!(it.kind(), StorageFull | QuotaExceeded | FileTooLarge))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_keeps_the_status() {
        assert_eq!(exit_code(&usage("no size").context("planning")), 2);
        assert_eq!(exit_code(&workload("killed").context("running")), 1);
        assert_eq!(exit_code(&anyhow::anyhow!("link down")), 3);
    }

    #[test]
    fn a_full_workstation_is_not_the_hosts_fault() {
        let full = std::fs::write("/dev/full", "x").unwrap_err();
        assert_eq!(exit_code(&anyhow::Error::from(full).context("saving")), 2);
    }
}
