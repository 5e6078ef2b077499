//! A variable of the command's environment.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Serialize, Serializer};

#[derive(Clone, Debug)]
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
        let variable = match text.split_once('=') {
            Some((name, value)) => Self::given(name, value),
            None => Self {
                is_inherited: true,
                ..Self::given(text, std::env::var(text).context("write NAME=VALUE")?)
            },
        };
        ensure!(!variable.name.is_empty(), "write NAME=VALUE");
        Ok(variable)
    }
}

impl Serialize for Variable {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (&self.name, (!self.is_inherited).then_some(&self.value)).serialize(to)
    }
}
