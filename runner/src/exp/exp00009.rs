//! Fills a guest's memory while the host builds a kernel, which the guest should not notice.

use serde::Serialize;

use super::exp00000::Fill;
use crate::harness::{Design, Experiment, Name};

#[derive(clap::Args, Serialize)]
pub struct BusyFill {
    #[command(flatten)]
    #[serde(flatten)]
    fill: Fill,
}

impl Experiment for BusyFill {
    const NUMBER: Option<u32> = Some(9);

    fn design(&self) -> Design {
        let name = Name::workload(&format!("{}_host_kbuild", self.fill.app.names().1));
        Design {
            busy_host: true,
            ..self.fill.design_as(name)
        }
    }
}
