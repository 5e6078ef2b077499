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
        let name = Name::workload(match self.fill.memcached {
            true => "memcached_gen_data_host_kbuild",
            false => "time_mmap_touch_host_kbuild",
        });
        Design {
            busy_host: true,
            ..self.fill.design_as(name)
        }
    }
}
