//! The runs that CBMM's findings rest on. Their sizes keep their proportion to the paper's 150 GiB.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::Size;
use formats::size::MIB;
use plotting::findings::policies::{FINDINGS, Policy, TRACE_THRESHOLD, Trial, WORKLOADS};
use plotting::findings::{Finding, PaperRun};

use super::{Command, Paper, pick};
use crate::exp::exp00012::{Mix, Shared};
use crate::exp::policy::{AppCommand, Flags, Load, RECORD_BYTES, THP_UBMK_REPS, XZ_LEVEL};
use crate::remote::Host;
use crate::setup::cbmm_kernel;
use crate::spec::RunSpec;
use crate::studies::batch::Batch;
use crate::studies::profile::PolicyWorkload::{self, Single};
use crate::studies::profile::{PolicyRun, Profiler};
use crate::ui;
use crate::workstation::mongodb;

/// The paper's runs do not use the kernel of `setup00003`, which may have the user's options.
const KERNEL: &str = "cbmm-paper";
const LEAST_FILL: Size = Size::mib(32);
/// The profile of a workload that gains nothing from huge pages.
const NO_BENEFIT: &str = "huge,mmap,0\n";

pub struct Cbmm<'a> {
    args: &'a Command,
    workloads: Vec<&'static str>,
    /// What the largest workloads fill.
    fill: Size,
    slices: u64,
}

impl<'a> Cbmm<'a> {
    pub fn new(args: &'a Command) -> Result<Self> {
        let usual = Size::mib(args.size.bytes() / MIB / 4 * 3);
        let fill = args.fill.unwrap_or(usual);
        ensure!(
            (LEAST_FILL..args.size).contains(&fill),
            "--fill must be from {LEAST_FILL} to under --size"
        );
        let workloads = pick(&WORKLOADS, |name| name, &args.only)?;
        Ok(Self {
            args,
            workloads,
            fill,
            slices: args.slices.unwrap_or(10),
        })
    }

    /// The workload under Linux's own policy, with nothing collected.
    fn plain(&self, name: &str) -> PolicyRun {
        let size = self.fill;
        let load = |read_prop, update_prop| Load {
            op_count: size.bytes() / RECORD_BYTES,
            read_prop,
            update_prop,
        };
        let (reps, level, nullfs) = (THP_UBMK_REPS, XZ_LEVEL, false);
        let workload = match name {
            "thp-ubmk" => Single(AppCommand::ThpUbmk { size, reps }),
            "xz" => {
                let size = Size::mib((size.bytes() / MIB).div_ceil(256));
                Single(AppCommand::Xz { size, level })
            }
            "canneal" => Single(AppCommand::Canneal {
                rand: (size.bytes() / 300).try_into().unwrap_or(u32::MAX),
            }),
            "memcached" => Single(AppCommand::Memcachedycsb {
                size,
                load: load(0.99, 0.01),
            }),
            "mongodb" => Single(AppCommand::Mongodb(load(0.25, 0.375))),
            _ => PolicyWorkload::Mix(Mix::Mixycsb {
                shared: Shared { size, nullfs },
                load: load(0.5, 0.25),
            }),
        };
        let mut run = PolicyRun {
            workload,
            flags: Flags::default(),
            options: self.args.options(),
        };
        run.flags.guest.vm_size = Some(self.args.size);
        run.options.guest.guest_kernel = Some(KERNEL.into());
        run
    }

    fn spec(&self, trial: Trial) -> Result<RunSpec> {
        let mut run = self.plain(trial.workload);
        let flags = &mut run.flags;
        flags.collectors.smaps_periodic = true;
        flags.collectors.smaps_interval = Some(Duration::from_secs(2));
        flags.collectors.pftrace = true;
        flags.collectors.pftrace_threshold = Some(TRACE_THRESHOLD);
        flags.fragmentation = trial.is_fragmented.then_some(100);
        match trial.policy {
            Policy::Linux => {}
            Policy::HawkEye => flags.hawkeye = true,
            Policy::Cbmm => {
                (flags.mm_econ, flags.asynczero) = (true, true);
                flags.mm_econ_benefit_file = Some(self.profile_path(trial.workload));
            }
        }
        run.spec()
    }

    fn profile_path(&self, workload: &str) -> PathBuf {
        let (Self { fill, slices, .. }, size) = (self, self.args.size);
        let name = format!("{workload}-{fill}-in-{size}-by-{slices}.profile");
        self.args.results.results_dir.join(name)
    }
}

impl Paper for Cbmm<'_> {
    fn findings(&self) -> (&'static str, &[&'static Finding]) {
        ("CBMM", &FINDINGS)
    }

    fn runs(&self, host_bytes: u64) -> Result<Vec<(PaperRun, RunSpec)>> {
        if self.fill.bytes() > host_bytes && !self.args.dry_run {
            ui::warn(format_args!(
                "the workloads go through {} at random, which is more than the host has, so a run may take days; a smaller --fill avoids that",
                self.fill
            ));
        }
        let trials = self.workloads.iter().copied().flat_map(Trial::all);
        trials
            .map(|trial| Ok((PaperRun::Trial(trial), self.spec(trial)?)))
            .collect()
    }

    fn prepare(&self, host: Host, to_do: &[PaperRun], batch: &mut Batch) -> Result<()> {
        let mut workloads = self.workloads.clone();
        workloads.retain(|workload| {
            Trial::all(workload).any(|trial| to_do.contains(&PaperRun::Trial(trial)))
        });
        if workloads.contains(&"mongodb") {
            mongodb::fetch().context("--only can leave mongodb out")?;
        }
        if !workloads.is_empty() {
            cbmm_kernel::install_for_guests(host, cbmm_kernel::addon(), KERNEL)?;
        }
        for workload in workloads {
            let path = self.profile_path(workload);
            let profiler = Profiler::with_slices(self.slices);
            match profiler.measure(&self.plain(workload), &self.args.target, batch) {
                Ok(profile) if profile.rows.is_empty() => fs::write(path, NO_BENEFIT)?,
                Ok(profile) => fs::write(path, profile.to_string())?,
                Err(error) => ui::error(&error.context(format!("{workload} has no profile"))),
            }
        }
        Ok(())
    }
}
