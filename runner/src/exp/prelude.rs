//! What most experiments' files use.

pub use std::time::Duration;

pub use anyhow::{Context, Result, ensure};
pub use formats::Size;
pub use formats::job::OwnKernel;
pub use formats::workload::Workload;
pub use serde::{Deserialize, Serialize};

pub use super::{Experiment, Id};
pub(crate) use crate::parse;
pub use crate::spec::units::{gib, seconds};
pub use crate::spec::{GuestArgs, Name, Options, RunSpec};
