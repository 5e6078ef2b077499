//! exp00003 on the host itself.

use formats::Size;
use serde::Serialize;

use super::exp00003::Compactor;
use crate::harness::params::in_gib;
use crate::harness::{Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
pub struct HostCompaction {
    /// How much to fill: GiB, or as in 512M, 64G or 1.5T.
    #[serde(serialize_with = "in_gib")]
    size: Size,

    #[command(flatten)]
    #[serde(flatten)]
    compactor: Compactor,
}

impl Experiment for HostCompaction {
    const NUMBER: Option<u32> = Some(4);

    fn design(&self) -> Design {
        let name = Name::workload("memcached_thp_ops_per_page_bare_metal")
            .part("continual_compaction", self.compactor.continual_compaction)
            .size("size", Some(self.size));
        (self.compactor).design(self.size, |workload| Design::on_host(name, workload))
    }
}
