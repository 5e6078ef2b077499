//! JSON files of the runner's own, which carry a format number beside their fields.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub trait Versioned: Serialize + DeserializeOwned {
    const FORMAT: u64;

    /// `None` if there is no such file.
    fn load(path: &Path) -> Result<Option<Self>> {
        match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => Self::parse(&text?).map(Some),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let fields: Value = text.parse()?;
        let format = serde_json::from_value::<u64>(fields["format"].clone())?;
        ensure!(format <= Self::FORMAT, "it needs a newer runner");
        Ok(serde_json::from_value(fields)?)
    }

    fn save(&self, path: &Path) -> Result<()> {
        let mut fields = serde_json::to_value(self)?;
        fields["format"] = Self::FORMAT.into();
        crate::results::save(path, |file| {
            Ok(serde_json::to_writer_pretty(file, &fields)?)
        })
    }
}
