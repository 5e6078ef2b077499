//! The runs that CBMM's findings rest on. Their sizes keep their proportion to the paper's 150 GiB.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::Size;
use formats::size::MIB;
use itertools::{Itertools, chain};
use plotting::cbmm::benefit;
use plotting::findings::policies::{FINDINGS, Policy, TRACE_THRESHOLD, Trial, WORKLOADS};
use plotting::findings::{Finding, PaperRun};
use plotting::statistics;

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
/// The cycles of the artifact's general profile, and of its tuned ones.
const GENERAL_BENEFIT: f64 = 41_534_456.0;
const TUNED_BENEFIT: f64 = 4_294_967_296.0;

pub struct Cbmm<'a> {
    args: &'a Command,
    findings: Vec<&'static Finding>,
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
        let names = chain(WORKLOADS, FINDINGS.map(|it| it.id)).collect_vec();
        let chosen = pick(&names, |name| name, &args.only)?;
        let (workloads, ids): (Vec<_>, Vec<_>) =
            (chosen.into_iter().map(String::from)).partition(|it| WORKLOADS.contains(&&**it));
        Ok(Self {
            args,
            findings: pick(&FINDINGS, |it| it.id, &ids)?,
            workloads: pick(&WORKLOADS, |name| name, &workloads)?,
            fill,
            slices: args.slices.unwrap_or(10),
        })
    }

    /// The workload under Linux's own policy, with nothing collected.
    fn plain(&self, name: &str, size: Size) -> PolicyRun {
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
            options: self.args.guest_options(),
        };
        run.flags.guest.vm_size = Some(self.args.size);
        run.options.guest.guest_kernel = Some(KERNEL.into());
        run
    }

    fn spec(&self, trial: Trial) -> Result<RunSpec> {
        let mut run = self.plain(trial.workload, self.fill);
        let flags = &mut run.flags;
        flags.collectors.smaps_periodic = true;
        flags.collectors.smaps_interval = Some(Duration::from_secs(2));
        flags.collectors.pftrace = true;
        flags.collectors.pftrace_threshold = Some(TRACE_THRESHOLD);
        flags.fragmentation = trial.is_fragmented.then_some(100);
        match trial.policy {
            Policy::Linux => {}
            Policy::HawkEye => flags.hawkeye = true,
            _ => {
                (flags.mm_econ, flags.asynczero) = (true, true);
                flags.mm_econ_benefit_file = Some(self.profile_path(trial));
            }
        }
        run.spec()
    }

    fn profile_path(
        &self,
        Trial {
            workload, policy, ..
        }: Trial,
    ) -> PathBuf {
        let (Self { fill, slices, .. }, size) = (self, self.args.size);
        let name = match policy {
            Policy::General => "general".into(),
            Policy::Cbmm => format!("{workload}-{fill}-in-{size}-by-{slices}"),
            _ => format!("{workload}-{fill}-in-{size}-by-{slices}-{policy:?}").to_lowercase(),
        };
        self.args.results.results_dir.join(name + ".profile")
    }

    /// The text of a trial's profile, if it has one. Trials that share a measurement repeat no run.
    fn profile(&self, trial: Trial, batch: &mut Batch) -> Result<Option<String>> {
        let everywhere = |cycles: f64| format!("huge,heap,{cycles:.0}\nhuge,mmap,{cycles:.0}\n");
        let fill = match trial.policy {
            Policy::Linux | Policy::HawkEye => return Ok(None),
            Policy::General => return Ok(Some(everywhere(GENERAL_BENEFIT))),
            Policy::OtherInput => Size::mib(self.fill.bytes() / MIB / 2),
            Policy::Cbmm | Policy::PerApp | Policy::Tuned => self.fill,
        };
        let workload = self.plain(trial.workload, fill);
        let (mut benefits, _) =
            Profiler::with_slices(self.slices).benefits(&workload, &self.args.target, batch)?;
        benefits.retain(|it| it.cycles >= 1.0);
        if trial.policy == Policy::Tuned {
            benefits.iter_mut().for_each(|it| it.cycles = TUNED_BENEFIT);
        }
        Ok(Some(match trial.policy {
            _ if benefits.is_empty() => NO_BENEFIT.into(),
            Policy::PerApp => everywhere(statistics::mean(benefits.iter().map(|it| it.cycles))),
            _ => benefit::profile(&benefits, &[], 0).to_string(),
        }))
    }
}

impl Paper for Cbmm<'_> {
    fn findings(&self) -> (&'static str, &[&'static Finding]) {
        ("CBMM", &self.findings)
    }

    fn runs(&self, host_bytes: u64) -> Result<Vec<(PaperRun, RunSpec)>> {
        if self.fill.bytes() > host_bytes && !self.args.dry_run {
            ui::warn(format_args!(
                "the workloads go through {} at random, which is more than the host has, so a run may take days; a smaller --fill avoids that",
                self.fill
            ));
        }
        let roles = self
            .findings
            .iter()
            .flat_map(|it| it.paper_runs(&self.workloads));
        (trials(&roles.unique().collect_vec()))
            .map(|trial| Ok((PaperRun::Trial(trial), self.spec(trial)?)))
            .collect()
    }

    fn prepare(&self, host: Host, to_do: &[PaperRun], batch: &mut Batch) -> Result<()> {
        if trials(to_do).any(|trial| trial.workload == "mongodb") {
            mongodb::fetch().context("--only can leave mongodb out")?;
        }
        if !to_do.is_empty() {
            cbmm_kernel::install_for_guests(host, cbmm_kernel::addon(), KERNEL)?;
        }
        for trial in trials(to_do).unique_by(|trial| (trial.workload, trial.policy)) {
            match self.profile(trial, batch) {
                Ok(Some(text)) => fs::write(self.profile_path(trial), text)?,
                Ok(None) => {}
                Err(error) => {
                    ui::error(&error.context(format!("{} has no profile", trial.workload)))
                }
            }
        }
        Ok(())
    }
}

fn trials(roles: &[PaperRun]) -> impl Iterator<Item = Trial> {
    roles.iter().filter_map(|role| match role {
        PaperRun::Trial(trial) => Some(*trial),
        _ => None,
    })
}
