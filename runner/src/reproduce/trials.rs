//! The command lines of CBMM's runs. Its sizes keep their proportion to the paper's 150 GiB.

use formats::Size;
use formats::size::MIB;
use plotting::findings::policies::{Policy, TRACE_THRESHOLD, Trial};

use super::runs::Scale;
use crate::exp::policy::RECORD_BYTES;

/// Not `setup00003`'s, which may have the user's options.
pub const KERNEL: &str = "cbmm-paper";
/// A word that ends so names a file among the results.
pub const PROFILE_SUFFIX: &str = ".profile";

impl Scale {
    /// With Linux's own policy, and nothing collected.
    pub fn workload_line(&self, workload: &str) -> String {
        let Self { size, fill, .. } = *self;
        let count = format!("--op_count {}", fill.bytes() / RECORD_BYTES);
        let line = match workload {
            "thp-ubmk" => format!("exp00010 thp_ubmk {fill}"),
            "xz" => format!(
                "exp00010 xz {}",
                Size::mib((fill.bytes() / MIB).div_ceil(256))
            ),
            "canneal" => format!(
                "exp00010 canneal --rand {}",
                (fill.bytes() / 300).min(u32::MAX.into())
            ),
            "memcached" => {
                format!("exp00010 memcachedycsb {fill} {count} --read_prop 0.99 --update_prop 0.01")
            }
            "mongodb" => format!("exp00010 mongodb {count} --read_prop 0.25 --update_prop 0.375"),
            _ => format!("exp00012 mixycsb {fill} {count} --read_prop 0.5 --update_prop 0.25"),
        };
        format!("{line} --vm_size {size} --guest_kernel {KERNEL}")
    }

    pub fn trial_line(&self, trial: Trial) -> String {
        let workload = trial.workload;
        let policy = match trial.policy {
            Policy::Linux => String::new(),
            Policy::HawkEye => " --hawkeye".into(),
            Policy::Cbmm => {
                format!(
                    " --mm_econ --asynczero --mm_econ_benefit_file {}",
                    self.profile_name(workload)
                )
            }
        };
        let fragmentation = if trial.is_fragmented {
            " --fragmentation 100"
        } else {
            ""
        };
        format!(
            "{} --smaps_periodic --smaps_interval 2 --pftrace --pftrace_threshold {TRACE_THRESHOLD}{policy}{fragmentation}",
            self.workload_line(workload)
        )
    }

    pub fn profile_name(&self, workload: &str) -> String {
        let Self {
            size, fill, slices, ..
        } = self;
        format!("{workload}-{fill}-in-{size}-by-{slices}{PROFILE_SUFFIX}")
    }
}
