//! A machine in the pool.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::job::Id;

/// Ends the class of a machine that has failed too often.
pub const BROKEN: &str = "-broken";
pub const UNKNOWN_HOST: &str = "error-unknown-host";
const LONGEST_NAME: usize = 255;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    #[serde(rename = "machine")]
    pub address: String,
    pub class: String,
    /// How many failed jobs in a row the machine has been to blame for.
    pub faults: u32,
    /// The job that has reserved the machine.
    pub running: Option<Id>,
}

impl Machine {
    pub fn is_in_service(&self) -> bool {
        !self.class.ends_with(BROKEN) && self.class != UNKNOWN_HOST
    }
}

/// What the spellings of one machine's address have in common.
pub fn key(address: &str) -> String {
    match address {
        "lab" => "lab:default".into(),
        lab if lab.starts_with("lab:") => lab.into(),
        host => host.strip_suffix(":22").unwrap_or(host).to_lowercase(),
    }
}

pub fn check_address(address: &str) -> Result<()> {
    ensure!(
        is_word(address) && !address.starts_with('-'),
        "{address:?} is not a machine's address; write HOST, HOST:PORT, `lab` or `lab:NAME`"
    );
    Ok(())
}

pub fn check_class(class: &str) -> Result<()> {
    ensure!(
        is_word(class),
        "{class:?} cannot name a class; write one word of up to {LONGEST_NAME} bytes"
    );
    Ok(())
}

fn is_word(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len())
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || ",;".contains(c))
}
