//! What is remembered about a lab, in `lab.json`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Shape;
use crate::remote::Clock;

const FILE: &str = "lab.json";
const FORMAT: u32 = 1;

/// The lab as it was last started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub shape: Shape,
    pub clock: Clock,
    pub ssh_port: u16,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl State {
    pub fn load(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let state = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.map_err(Into::into).and_then(|text| Self::parse(&text)),
        };
        state.map(Some).with_context(|| {
            let path = path.display();
            format!("cannot use {path}; `runner lab destroy` removes the lab")
        })
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        let (format, content) = (FORMAT, self);
        serde_json::to_writer_pretty(&mut file, &Versioned { format, content })?;
        file.persist(dir.join(FILE))?;
        Ok(())
    }

    fn parse(text: &str) -> Result<Self> {
        let Versioned::<serde_json::Value> { format, content } = serde_json::from_str(text)?;
        ensure!(format <= FORMAT, "it needs a newer runner");
        Ok(serde_json::from_value(content)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable() {
        let text = r#"{"format": 1, "clock": "emulated", "ssh_port": 2222,
            "shape": {"memory": 2147483648, "cores": 1, "clock": "real", "phys_bits": 46}}"#;
        assert_eq!(State::parse(text).unwrap().shape, Shape::default());
    }

    #[test]
    fn a_later_format_is_recognized() {
        let error = State::parse(r#"{"format": 2}"#).unwrap_err();
        assert!(error.to_string().contains("newer runner"));
    }
}
