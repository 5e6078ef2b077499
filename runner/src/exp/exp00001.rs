//! exp00000 for a desktop: the amount to fill comes first, and the guest is made to fit it.

use formats::size::{GIB, MIB};

use super::exp00000::{Fill, Filler};
use super::prelude::*;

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
        let fill = Fill {
            guest: GuestArgs::new(Size::gib(bytes.div_ceil(GIB)), 1),
            filler: self.filler.clone(),
            size: Some(self.size),
        };
        fill.describe(options)
    }
}
