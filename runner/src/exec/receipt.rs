//! Telling a job server which run this runner watches, and how it ended.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use formats::receipt::{self, Receipt, RunOutcome};
use formats::summary::Failure;
use tempfile::NamedTempFile;

use super::Audience;
use crate::target::Target;

/// Does nothing unless a job server has asked for a receipt.
#[derive(Default)]
pub struct Receipts(Option<PathBuf>);

impl Receipts {
    pub fn of(audience: Audience) -> Self {
        let path = env::var_os(receipt::VARIABLE).map(PathBuf::from);
        Self(path.filter(|_| audience != Audience::Study))
    }

    pub fn are_asked_for(&self) -> bool {
        self.0.is_some()
    }

    pub fn open(&self, target: &Target, stem: &str) -> Result<()> {
        self.write(target, stem, RunOutcome::Open)
    }

    pub fn close(&self, target: &Target, stem: &str, failure: Option<&Failure>) -> Result<()> {
        let outcome = failure.map_or(RunOutcome::Completed, |failure| {
            RunOutcome::Failed(failure.blame)
        });
        self.write(target, stem, outcome)
    }

    fn write(&self, target: &Target, stem: &str, outcome: RunOutcome) -> Result<()> {
        let Some(path) = &self.0 else {
            return Ok(());
        };
        let receipt = Receipt {
            host: target.host.to_string(),
            user: target.user.clone(),
            stem: stem.into(),
            outcome,
        };
        let write = || -> Result<()> {
            let draft = NamedTempFile::new_in(path.parent().context("it is not a file")?)?;
            serde_json::to_writer(&draft, &receipt)?;
            Ok(draft.persist(path)?.sync_all()?)
        };
        write().with_context(|| format!("cannot write the receipt {}", path.display()))
    }
}
