//! The command line of each run that the paper's findings rest on.

use formats::Size;
use formats::paths::DEFAULT_KERNEL;
use formats::size::{MIB, TIB};
use plotting::findings::PaperRun;

use crate::setup::guest_kernel::INSTRUMENTED;

pub struct Scale {
    pub size: Size,
    /// For the runs with several.
    pub cores: u32,
    /// What a run with no guest fills.
    pub on_host: Size,
    /// What CBMM's largest workloads fill.
    pub fill: Size,
    /// For each of its profiles.
    pub slices: u64,
}

impl Scale {
    /// The experiment, and what follows HOST and USER.
    pub fn line(&self, role: PaperRun) -> String {
        let Self {
            size,
            cores,
            on_host,
            ..
        } = *self;
        // A small guest has too few pages for the kernel to defer any.
        let booted = size.max(Size::gib(4));
        let quarter = Size::mib(booted.bytes() / MIB / 4);
        let region = on_host.min(Size::gib(4));
        let per_tib = |amount: u64| amount * size.bytes() / TIB;
        let interval = format!("{}ms", per_tib(30_000).clamp(250, 30_000));
        let line = match role {
            PaperRun::Trial(trial) => return self.trial_line(trial),
            PaperRun::TimeLoopOnHost => return "exp00010 time_loop 1000000".into(),
            PaperRun::TouchOnHost => return format!("exp00010 time_mmap_touch {on_host} -z"),
            PaperRun::MemcachedOnHost => return format!("exp00010 memcached {on_host}"),
            PaperRun::LocalityOnHost => {
                return format!("exp00010 locality_mem_access 100000 -s {region}");
            }
            PaperRun::TimeLoop => format!("exp00002 1000000 -t -v {size}"),
            PaperRun::Touch => format!("exp00000 {size} 1 -z"),
            PaperRun::Memcached => format!("exp00000 {size} 1 -m"),
            PaperRun::MemcachedBusyHost => format!("exp00009 {size} 1 -m"),
            PaperRun::MemcachedHalfTheCores => format!("exp00000 {size} {} -m", cores / 2),
            PaperRun::MemcachedAllCores => format!("exp00000 {size} {cores} -m"),
            PaperRun::Locality => format!("exp00002 100000 -l -v {size} -s {region}"),
            PaperRun::Redis => format!("exp00000 {size} 1 -r"),
            PaperRun::Matrix => format!("exp00000 {size} 1 -M"),
            PaperRun::Cg => format!("exp00005 {} {size}", per_tib(3 * 3600).max(300)),
            PaperRun::FragmentedByRedis => format!("exp00007 {interval} -r --vm_size {size}"),
            PaperRun::FragmentedByMix => format!("exp00007 {interval} -x --vm_size {size}"),
            PaperRun::Reclaim => format!("exp00008 {interval} -m --vm_size {size}"),
            PaperRun::Reclaim4x => format!("exp00008 {interval} -m --vm_size {size} --factor 2"),
            PaperRun::BootQuarterSize => format!("exp00006 {quarter} 1 1"),
            PaperRun::Boot => format!("exp00006 {booted} 1 1"),
            PaperRun::BootAllCores => format!("exp00006 {booted} {cores} 1"),
            PaperRun::BootNoKtask => format!("exp00006 {booted} {cores} --no_ktask"),
            PaperRun::NoCompaction => format!("exp00003 {size}"),
            PaperRun::Compaction => format!("exp00003 {size} --continual_compaction 1"),
        };
        // Whatever the host's guests boot otherwise, and with the vCPUs' clocks as in the paper.
        let kernel = if is_instrumented(role) {
            INSTRUMENTED
        } else {
            DEFAULT_KERNEL
        };
        format!("{line} --guest_kernel {kernel} --no_multicore_offsetting")
    }
}

pub fn is_instrumented(role: PaperRun) -> bool {
    use PaperRun::*;
    matches!(
        role,
        Reclaim | Reclaim4x | BootQuarterSize | Boot | BootAllCores | BootNoKtask
    )
}

#[cfg(test)]
mod tests {
    use plotting::findings::FINDINGS;
    use plotting::findings::policies::{Trial, WORKLOADS};

    use super::*;

    #[test]
    fn every_line_is_an_experiment_at_any_scale() {
        for size in [Size::gib(1), Size::mib(1500), Size::gib(4096)] {
            let scale = Scale {
                size,
                cores: 2,
                on_host: Size::mib(512),
                fill: Size::mib(size.bytes() / MIB / 2),
                slices: 2,
            };
            let trials = WORKLOADS
                .into_iter()
                .flat_map(Trial::all)
                .map(PaperRun::Trial);
            let roles = FINDINGS.iter().flat_map(|finding| finding.paper_runs);
            for role in roles.copied().chain(trials) {
                let line = scale.line(role).replacen(' ', " lab sim ", 1);
                assert!(crate::cli::experiment(line.split(' ')).is_ok(), "{line}");
            }
        }
    }
}
