//! exp00000 for a desktop: the amount to fill comes first, and the guest is made to fit it.

use formats::Size;
use formats::size::{GIB, MIB};
use serde::Serialize;

use super::exp00000::{App, Fill};
use crate::harness::params::in_gib;
use crate::harness::{Design, Experiment};

#[derive(clap::Args, Serialize)]
pub struct DesktopFill {
    /// How much to fill: GiB, or as in 512M, 64G or 1.5T.
    #[serde(serialize_with = "in_gib")]
    size: Size,

    #[command(flatten)]
    #[serde(flatten)]
    app: App,
}

impl Experiment for DesktopFill {
    const NUMBER: Option<u32> = Some(1);

    fn design(&self) -> Design {
        // The kernel and the workload's own margin each take a 64th, and a little besides.
        let bytes = self.size.bytes() + self.size.bytes() / 24 + 256 * MIB;
        Fill::new(
            Size::gib(bytes.div_ceil(GIB)),
            Some(self.size),
            self.app.clone(),
        )
        .design()
    }
}
