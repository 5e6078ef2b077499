//! Whose fault an error is, and so which status the runner exits with.
//!
//! Errors travel as [`anyhow::Error`]. One that carries no [`Failure`] is put down to the host,
//! the link or the workstation.

use std::fmt::Display;

const WORKLOAD: u8 = 1;
const USAGE: u8 = 2;
const HOST: u8 = 3;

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

pub fn exit_code(error: &anyhow::Error) -> u8 {
    error.downcast_ref::<Failure>().map_or(HOST, |f| f.status)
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
}
