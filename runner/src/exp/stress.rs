//! Checks that a host gives its guest back every byte, whatever the data.

use anyhow::Context;
use formats::workload::{Integrity, Regular};

use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(mut_args = GuestArgs::positional)]
pub struct Stress {
    #[command(flatten)]
    #[serde(flatten)]
    pub guest: GuestArgs,

    /// How much to write [default: all that the guest has available].
    #[arg(short, long)]
    #[serde(with = "gib")]
    size: Option<Size>,
    /// Decides the data and the order of writing.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Write only random bytes, so that the host has to spill them.
    #[arg(long)]
    incompressible: bool,
    /// Fill it with one pattern and read that back: byte, word, integers, doubles, pages (three of
    /// noise, repeated), or records=BYTES.
    #[arg(long, value_name = "KIND", value_parser = regular, conflicts_with = "incompressible")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Regular>,
}

fn regular(text: &str) -> Result<Regular> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(bytes) = text.strip_prefix("records=") {
        let bytes = bytes
            .trim()
            .parse()
            .ok()
            .filter(|bytes| (1..=4096).contains(bytes));
        return bytes
            .map(Regular::Records)
            .context("a record has 1 to 4096 bytes");
    }
    let kinds = "choose byte, word, integers, doubles, pages, or records=BYTES as in records=96";
    serde_json::from_value(text.into()).ok().context(kinds)
}

impl Stress {
    /// With no pattern, it writes noise.
    pub fn new(guest: GuestArgs, size: Size, data: Option<Regular>) -> Self {
        Self {
            guest,
            size: Some(size),
            seed: 1,
            incompressible: data.is_none(),
            data,
        }
    }
}

impl Experiment for Stress {
    const ID: Id = Id::Workloads(&["stress"]);
    const EXAMPLES: &[&str] = &["stress lab sim 8 4"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let name = Name::workload("stress").size("vm_size", self.guest.vm_size);
        if self.data.is_some() && options.guest.uses_snapshots() {
            return Err(crate::error::usage(
                "--data is not kept across a snapshot; leave one of the two out",
            ));
        }
        let workload = Workload::Integrity(Integrity {
            regular: self.data,
            size: self.size,
            seed: self.seed,
            incompressible: self.incompressible,
            lasting: options.guest.uses_snapshots(),
        });
        Ok(RunSpec::in_guest(options, self.guest, name, workload))
    }
}
