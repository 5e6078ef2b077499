//! What the studies of policies share: exp00010, exp00011 and exp00012.

mod apps;
mod flags;
mod settings;

use anyhow::{Result, ensure};
use formats::job::Job;
use formats::paths;
use formats::policy::{App, Collector, MM_ECON, Study};
use formats::workload::Workload;

pub use self::apps::{Load, RECORD_BYTES, Single};
pub use self::flags::Flags;
use crate::error::Problem;
use crate::remote::{Cmd, Host};
use crate::setup::cbmm_kernel;

fn study(job: &Job) -> &Study {
    match &job.workload {
        Workload::Policy(study) => study,
        _ => unreachable!("the design is of a study"),
    }
}

fn needs_series(job: &Job) -> bool {
    let Study {
        policy, collectors, ..
    } = study(job);
    let is_stock = |it: &_| {
        matches!(
            it,
            Collector::Smaps(_) | Collector::UsedPages(_) | Collector::Counters
        )
    };
    let has_ranges = (job.settings.iter()).any(|(path, _)| path.ends_with("huge_addr"));
    policy.mm_econ
        || policy.asynczero
        || policy.hawkeye
        || has_ranges
        || !collectors.iter().all(is_stock)
}

/// Checks the study, and gives its guest the kernel that it needs.
pub fn refine(job: &mut Job) -> Result<()> {
    let Study {
        app, collectors, ..
    } = study(job).clone();
    if let App::Server { load, .. } | App::Mix { load, .. } = &app {
        ensure!(
            load.shares.insert() > -1e-9,
            "--read_prop and --update_prop come to more than 1; lower one"
        );
    }
    let needs_series = needs_series(job);
    if let Some(guest) = &mut job.guest {
        let size = guest.size;
        ensure!(
            app.bytes() < size.bytes(),
            "the workload does not fit in a guest of {size}; make it smaller, or the guest larger"
        );
        let outfit = &mut guest.outfit;
        let boots = outfit.restore.is_none();
        // Snapshots are of guests without counters.
        outfit.counters =
            collectors.contains(&Collector::Counters) && boots && outfit.save.is_none();
        if needs_series && boots {
            (guest.kernel.image).get_or_insert_with(|| paths::guest_kernel(cbmm_kernel::NAME));
        }
    }
    Ok(())
}

/// A guest's kernel that the user has named is taken on trust.
pub fn require_kernel(host: &Host, job: &Job) -> Result<()> {
    let ours = paths::guest_kernel(cbmm_kernel::NAME);
    let (path, whose, flag) = match &job.guest {
        None if needs_series(job) => (MM_ECON, "the host", ""),
        Some(guest) if guest.kernel.image.as_ref() == Some(&ours) => {
            (&*ours, "its guest", " --guest_only")
        }
        _ => return Ok(()),
    };
    let param = |key| job.params[key].as_str().unwrap_or(key);
    ensure!(
        host.test(&Cmd::new("test").args(["-e", path]))?,
        Problem::new(
            format!("this run needs the CBMM kernel for {whose}"),
            format!(
                "run `runner setup00003 {} {}{flag}`",
                param("host"),
                param("username")
            ),
        )
    );
    Ok(())
}
