//! exp00000 for a desktop: the amount to fill comes first, and the guest is made to fit it.

use anyhow::Result;
use formats::Size;
use formats::size::{GIB, MIB};
use serde::{Deserialize, Serialize};

use super::exp00000::{Fill, Filler};
use super::{Experiment, Id};
use crate::spec::units::gib;
use crate::spec::{Options, RunSpec};

#[derive(clap::Args, Serialize, Deserialize)]
pub struct DesktopFill {
    /// How much to fill: GiB, or as in 512M, 64G or 1.5T.
    #[serde(with = "gib")]
    size: Size,

    #[command(flatten)]
    #[serde(flatten)]
    filler: Filler,
}

impl Experiment for DesktopFill {
    const ID: Id = Id::Number(1);
    const EXAMPLES: &[&str] = &["exp00001 lab sim 4 -r"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        // The kernel and the workload's own margin each take a 64th, and a little besides.
        let bytes = self.size.bytes() + self.size.bytes() / 24 + 256 * MIB;
        let fill = Fill::new(Size::gib(bytes.div_ceil(GIB)), 1, self.filler.clone());
        Fill {
            size: Some(self.size),
            ..fill
        }
        .describe(options)
    }
}
