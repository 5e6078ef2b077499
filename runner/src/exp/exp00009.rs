//! Fills a guest's memory while the host builds a kernel, which the guest should not notice.

use super::exp00000::Fill;
use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
pub struct BusyFill {
    #[command(flatten)]
    #[serde(flatten)]
    pub fill: Fill,
}

impl Experiment for BusyFill {
    const ID: Id = Id::Number(9);
    const EXAMPLES: &[&str] = &["exp00009 lab sim 4 1 -z"];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let name = |_: &str, program: &str| Name::workload(&format!("{program}_host_kbuild"));
        let mut spec = self.fill.describe_as(name, options);
        spec.job.busy_host = true;
        Ok(spec)
    }
}
