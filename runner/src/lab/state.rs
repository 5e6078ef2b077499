//! What is remembered about a lab, in `lab.json`.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Shape;
use super::processor::Processor;
use crate::versioned::Versioned;

pub const FILE: &str = "lab.json";

/// The lab as it was last started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub shape: Shape,
    #[serde(flatten)]
    pub processor: Processor,
    pub ssh_port: u16,
}

impl Versioned for State {
    const FORMAT: u64 = 1;
}

impl State {
    pub fn of(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        Self::load(&path).with_context(|| {
            let path = path.display();
            format!("cannot use {path}; `runner lab destroy` removes the lab")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable() {
        let text = r#"{"format": 1, "clock": "emulated", "ssh_port": 2222,
            "shape": {"memory": 2147483648, "cores": 1, "clock": "real", "phys_bits": 46}}"#;
        let state = State::parse(text).unwrap();
        assert_eq!(state.shape, Shape::default());
        assert_eq!(state.processor.to_string(), "emulated");
    }

    #[test]
    fn a_later_format_is_recognized() {
        let error = State::parse(r#"{"format": 2}"#).unwrap_err();
        assert!(error.to_string().contains("newer runner"));
    }
}
