//! The host's settings for a run.

use formats::job::{Compression, Job, Memory};
use formats::workload::Workload;

use crate::host::knobs::{Knob, Setting};
use crate::host::ksm;
use crate::host::probe::Facts;

const ZSWAP: &str = "/sys/module/zswap/parameters/enabled";
const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

/// Gives a workload on the host what it would find in a guest.
pub fn without_guest(job: &Job, host: &Facts) -> Vec<Setting> {
    let huge_pages = if job.huge_pages { "always" } else { "never" };
    let limits = limits(&job.workload);
    let files = [(HUGE_PAGES, huge_pages)];
    let asked = (limits.iter().chain(&job.settings)).map(|(path, value)| (&**path, &**value));
    let files = (files.into_iter().chain(asked))
        .map(|(path, value)| (Knob::File(path.into()), value.into()));
    governors(host).chain(files).collect()
}

/// The limits that a built-in workload raises for itself. The user's programs get a server's.
pub fn limits(workload: &Workload) -> Vec<(String, String)> {
    if workload.program().is_some() || matches!(workload, Workload::Prepare(_)) {
        return Vec::new();
    }
    vec![("/proc/sys/vm/max_map_count".into(), "1000000000".into())]
}

fn governors(host: &Facts) -> impl Iterator<Item = Setting> {
    (host.governors.iter()).map(|path| (Knob::File(path.clone()), "performance".into()))
}

/// In the order in which they must be applied.
pub fn settings(memory: Memory, shadow_paging: bool, merging: bool, host: &Facts) -> Vec<Setting> {
    let mut settings = Vec::new();
    if shadow_paging {
        settings.push((host.vendor.nested_paging(), "N".into()));
    }
    settings.extend(governors(host));
    if merging {
        settings.extend(ksm::settings());
    }

    let mut set = |path: &str, value: &str| settings.push((Knob::File(path.into()), value.into()));
    match memory {
        Memory::Roomy => set(HUGE_PAGES, "always"),
        Memory::Store { .. } => {
            set("/sys/module/kvm/parameters/tdp_mmu_free_tables", "Y");
            // What the store spills is meant to leave memory.
            if host.zswap {
                set(ZSWAP, "N");
            }
        }
        Memory::Stock { compression } => {
            set(HUGE_PAGES, "always");
            // Reclaim early and swap readily, or the OOM killer may get there first.
            set("/proc/sys/vm/swappiness", "150");
            set("/proc/sys/vm/watermark_scale_factor", "500");
            set("/proc/sys/vm/page-cluster", "0");
            match compression {
                Compression::Off if host.zswap => set(ZSWAP, "N"),
                Compression::Off => {}
                Compression::PoolPercent(percent) => {
                    set("/sys/module/zswap/parameters/zpool", "zsmalloc");
                    set("/sys/module/zswap/parameters/compressor", "lzo");
                    set(
                        "/sys/module/zswap/parameters/max_pool_percent",
                        &percent.to_string(),
                    );
                    set(ZSWAP, "Y");
                }
            }
        }
    }
    settings
}
