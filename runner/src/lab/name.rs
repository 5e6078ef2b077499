//! A lab's name, which is also the name of its folder.

use std::str::FromStr;

use anyhow::{Result, ensure};

const DEFAULT: &str = "default";

#[derive(Clone, Debug, derive_more::Display, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabName(String);

impl LabName {
    /// The name as a HOST argument.
    pub fn as_host(&self) -> String {
        match self.0.as_str() {
            DEFAULT => "lab".into(),
            name => format!("lab:{name}"),
        }
    }
}

impl Default for LabName {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl FromStr for LabName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = match text {
            "lab" => DEFAULT,
            _ => text.strip_prefix("lab:").unwrap_or(text),
        };
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        ensure!(
            (1..=64).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('-'),
            "a lab's name is 1 to 64 letters, digits, `-` or `_`, and does not start with `-`"
        );
        Ok(Self(name.into()))
    }
}
