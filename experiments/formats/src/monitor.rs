//! What is sampled beside a workload.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Appends a sample to a result file before the workload, at intervals during it, and after it.
///
/// The samples are kept exactly as they were read. When each was taken is in a second file, named
/// by [`times_extension`], as [`crate::lines::SampleLine`]s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Monitor {
    /// ASCII letters, digits and `_`.
    pub extension: String,
    pub source: Source,
    /// In guest time. `None` takes only the sample before the workload, and records no times.
    pub interval: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The contents of a file, such as `/proc/vmstat`.
    File(String),
    /// The stdout of a program, given with its arguments. It must succeed.
    Command(Vec<String>),
    /// A [`crate::lines::ReclaimLine`].
    Reclaim,
}

impl Monitor {
    pub fn every(interval: Duration, source: Source, extension: &str) -> Self {
        let interval = Some(interval);
        Self {
            interval,
            ..Self::once(source, extension)
        }
    }

    pub fn once(source: Source, extension: &str) -> Self {
        Self {
            extension: extension.into(),
            source,
            interval: None,
        }
    }
}

impl Source {
    pub fn file(path: &str) -> Self {
        Self::File(path.into())
    }
}

pub fn times_extension(extension: &str) -> String {
    format!("{extension}_times")
}
