//! A variable of the command's environment.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// How `.params` has a variable: its name, and its value unless that was inherited.
type Recorded = (String, Option<String>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Recorded", try_from = "Recorded")]
pub struct Variable {
    pub name: String,
    pub value: String,
    /// The value is the runner's own. People pass secrets that way, so it is never recorded.
    pub is_inherited: bool,
}

impl Variable {
    pub fn given(name: impl Into<String>, value: impl ToString) -> Self {
        Self {
            name: name.into(),
            value: value.to_string(),
            is_inherited: false,
        }
    }
}

impl FromStr for Variable {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('=') {
            Some((name, value)) => (name.into(), Some(value.into())),
            None => (text.into(), None),
        }
        .try_into()
    }
}

impl TryFrom<Recorded> for Variable {
    type Error = anyhow::Error;

    fn try_from((name, value): Recorded) -> Result<Self> {
        ensure!(!name.is_empty(), "write NAME=VALUE");
        let is_inherited = value.is_none();
        let value = value.or_else(|| std::env::var(&name).ok());
        let value =
            value.with_context(|| format!("{name} is not set; export it, or write NAME=VALUE"))?;
        Ok(Self {
            name,
            value,
            is_inherited,
        })
    }
}

impl From<Variable> for Recorded {
    fn from(variable: Variable) -> Self {
        (
            variable.name,
            (!variable.is_inherited).then_some(variable.value),
        )
    }
}
