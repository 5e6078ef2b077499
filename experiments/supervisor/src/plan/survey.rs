//! What a host could run.

use formats::Size;
use formats::job::{Compression, FORMAT, Guest, Job, Memory};
use formats::size::MIB;
use formats::survey::Survey;
use formats::workload::{TimeLoop, Workload};

use super::{Plan, largest_below};
use crate::host::probe::Facts;

pub fn survey(host: &Facts) -> Survey {
    let compression = Compression::USUAL;
    Survey {
        patched: host.patched,
        phys_bits: host.phys_bits,
        nested_paging: host.nested_paging,
        clock: host.clock,
        tsc_khz: host.tsc_khz,
        free_swap_bytes: host.free_swap_bytes,
        largest_guest: largest(Memory::Store { compression }, host),
        largest_stock_guest: largest(Memory::Stock { compression }, host),
    }
}

fn largest(memory: Memory, host: &Facts) -> Option<Size> {
    let guest = Guest {
        size: Size::MAX,
        cores: 1,
        memory,
        hiding: None,
        shadow_paging: false,
        kernel: Default::default(),
        swap: None,
        vm: Default::default(),
    };
    let job = Job {
        format: FORMAT,
        stem: String::new(),
        guest: None,
        huge_pages: true,
        busy_host: false,
        warmup: None,
        workload: Workload::TimeLoop(TimeLoop { readings: 1 }),
        monitors: Vec::new(),
        settings: Vec::new(),
        timeout: None,
        fail_on_kernel_warning: false,
        inherited_env: Vec::new(),
        params: Default::default(),
    };
    largest_below(Size::MAX.bytes() + MIB, |ram| {
        Plan::fit(&job, &guest, ram, host).is_ok()
    })
}
