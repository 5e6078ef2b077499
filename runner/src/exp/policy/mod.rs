//! What the experiments with policies share: exp00010, exp00011 and exp00012.

mod apps;
mod flags;
mod settings;

use formats::app::App;
use formats::monitor::{Monitor, Source};
use formats::policy::{Collector, UnderPolicy};
use formats::sysfs::MM_ECON;

pub use self::apps::{AppCommand, Load, RECORD_BYTES, THP_UBMK_REPS, XZ_LEVEL};
pub use self::flags::{Collectors, Flags};
use crate::exp::prelude::*;
use crate::remote::Cmd;
use crate::spec::Requirement;

/// The interval of the flags that end in `periodic`.
pub const PERIOD: Duration = Duration::from_secs(10);

pub fn with_meminfo(mut spec: RunSpec, is_wanted: bool) -> RunSpec {
    let monitor = Monitor::every(PERIOD, Source::file("/proc/meminfo"), "meminfo");
    spec.job.monitors.extend(is_wanted.then_some(monitor));
    spec
}

/// Puts `run` in a guest if `guest` gives a size, and on the kernel that it needs.
pub fn describe(
    run: &UnderPolicy,
    has_huge_ranges: bool,
    guest: GuestArgs,
    name: Name,
    options: &Options,
) -> Result<RunSpec> {
    if let App::Server { load, .. } | App::Mix { load, .. } = &run.app {
        ensure!(
            load.shares.insert() > -1e-9,
            "--read_prop and --update_prop come to more than 1; lower one"
        );
    }
    let workload = Workload::Policy(run.clone());
    let needs_cbmm = has_huge_ranges || needs_cbmm_kernel(run, options);
    let exists = |path: &str| Cmd::new("test").args(["-e", path]);

    let Some(size) = guest.vm_size else {
        let mut spec = RunSpec::on_host(options, name, workload)?;
        if needs_cbmm {
            spec.requirements.push(Requirement {
                test: exists(MM_ECON),
                cause: "this run needs the CBMM kernel for the host",
                remedy: |target| format!("run `runner setup00003 {target}`"),
            });
        }
        return Ok(spec);
    };
    ensure!(
        run.app.bytes() < size.bytes(),
        "the workload does not fit in a guest of {size}; make it smaller, or the guest larger"
    );
    let spec = RunSpec::in_guest(options, guest, name, workload)
        .kernel_args(run.fragmentation.map(|_| "page_alloc.shuffle=1".into()))
        .counters(run.collectors.contains(&Collector::PerfStat));
    Ok(if needs_cbmm {
        spec.needs(OwnKernel::Cbmm)
    } else {
        spec
    })
}

fn needs_cbmm_kernel(run: &UnderPolicy, Options { guest, .. }: &Options) -> bool {
    let needs_it = |collector: &Collector| match collector {
        Collector::Smaps(_) | Collector::UsedPages(_) | Collector::PerfStat => false,
        // Other kernels have DAMON too, so one that the user has chosen is taken on trust.
        Collector::Damon(_) => guest.kernel.is_none() && guest.guest_kernel.is_none(),
        _ => true,
    };
    let policy = &run.policy;
    policy.mm_econ || policy.asynczero || policy.hawkeye || run.collectors.iter().any(needs_it)
}
