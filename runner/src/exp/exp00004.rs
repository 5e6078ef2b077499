//! exp00003 on the host itself.

use super::exp00003::{Compactor, provoke_compaction};
use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
pub struct HostCompaction {
    /// How much to fill: GiB, or as in 512M, 64G or 1.5T.
    #[serde(with = "gib")]
    size: Size,

    #[command(flatten)]
    #[serde(flatten)]
    compactor: Compactor,
}

impl Experiment for HostCompaction {
    const ID: Id = Id::Number(4);
    const EXAMPLES: &[&str] = &["exp00004 lab sim 1"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let name = Name::workload("memcached_thp_ops_per_page_bare_metal")
            .part("continual_compaction", self.compactor.continual_compaction)
            .switch("spin", self.compactor.spin)
            .size("size", Some(self.size));
        RunSpec::on_host(options, name, self.compactor.workload(self.size, false))
            .map(provoke_compaction)
    }
}
