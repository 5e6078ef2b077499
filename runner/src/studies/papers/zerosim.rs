//! The runs that the 0sim paper's findings rest on.

use std::time::Duration;

use anyhow::{Result, ensure};
use formats::Size;
use formats::paths::DEFAULT_KERNEL;
use formats::size::{MIB, TIB};
use plotting::findings::{FINDINGS, Finding, PaperRun};

use super::{Command, Paper, pick};
use crate::exp::Experiment;
use crate::exp::exp00000::{Fill, Filler};
use crate::exp::exp00002::{Latency, Region};
use crate::exp::exp00003::{Compactor, GuestCompaction};
use crate::exp::exp00005::NasCg;
use crate::exp::exp00006::BootInit;
use crate::exp::exp00007::Fragmentation;
use crate::exp::exp00008::Reclaim;
use crate::exp::exp00009::BusyFill;
use crate::exp::exp00010::{BareMetal, Baseline};
use crate::exp::workloads::CaseStudyGuest;
use crate::kernel::Recipe;
use crate::remote::Host;
use crate::setup::guest_kernel::{self, INSTRUMENTED};
use crate::setup::{Plan, SetupOptions};
use crate::spec::{GuestArgs, RunSpec};
use crate::studies::batch::Batch;

const READINGS: u64 = 1_000_000;
const ACCESSES: u64 = 100_000;

pub struct Zerosim<'a> {
    args: &'a Command,
    findings: Vec<&'static Finding>,
}

impl<'a> Zerosim<'a> {
    pub fn new(args: &'a Command) -> Result<Self> {
        ensure!(
            args.fill.is_none() && args.slices.is_none(),
            "--fill and --slices are for --paper cbmm; leave them out"
        );
        let findings = pick(&FINDINGS, |finding| finding.id, &args.only)?;
        Ok(Self { args, findings })
    }

    /// `on_host` is what a run with no guest fills.
    fn spec(&self, role: PaperRun, on_host: Size) -> Result<RunSpec> {
        let Command { size, cores, .. } = *self.args;
        let bare = |baseline| BareMetal::from(baseline).spec(&self.args.options());
        // Whatever the host's guests boot otherwise, and with the vCPUs' clocks as in the paper.
        let mut options = self.args.options();
        let kernel = if is_instrumented(role) {
            INSTRUMENTED
        } else {
            DEFAULT_KERNEL
        };
        options.guest.guest_kernel = Some(kernel.into());
        options.guest.no_multicore_offsetting = true;
        let options = &options;

        let guest = GuestArgs::new(size, 1);
        let per_tib = |amount: u64| amount * size.bytes() / TIB;
        let stats_interval = Duration::from_millis(per_tib(30_000).clamp(250, 30_000));
        let region = Region {
            size: Some(on_host.min(Size::gib(4))),
            ..Region::default()
        };
        let memcached = |cores| Fill::new(size, cores, Filler::memcached());
        let fill = |filler| Fill::new(size, 1, filler).spec(options);
        let fragmentation = Fragmentation {
            stats_interval,
            guest: CaseStudyGuest::new(guest),
            ..Fragmentation::default()
        };
        let reclaim = Reclaim {
            stats_interval,
            memcached: true,
            guest: CaseStudyGuest::new(guest),
            ..Reclaim::default()
        };
        // A small guest has too few pages for the kernel to defer any.
        let booted = size.max(Size::gib(4));
        let boot = |size, cores, ktask_div: Option<u32>| {
            BootInit {
                guest: GuestArgs::new(size, cores),
                ktask_div,
                no_ktask: ktask_div.is_none(),
            }
            .spec(options)
        };
        let compaction = |continual_compaction| {
            let compactor = Compactor {
                continual_compaction,
                interval: Duration::from_secs(60),
            };
            GuestCompaction {
                guest,
                size: None,
                compactor,
            }
            .spec(options)
        };

        match role {
            PaperRun::TimeLoopOnHost => bare(Baseline::TimeLoop { n: READINGS }),
            PaperRun::TouchOnHost => bare(Baseline::touch_zeros(on_host)),
            PaperRun::MemcachedOnHost => bare(Baseline::Memcached { size: on_host }),
            PaperRun::LocalityOnHost => bare(Baseline::LocalityMemAccess {
                n: ACCESSES,
                region,
            }),
            PaperRun::TimeLoop => Latency {
                n: READINGS,
                time_loop: true,
                guest,
                ..Latency::default()
            }
            .spec(options),
            PaperRun::Locality => Latency {
                n: ACCESSES,
                locality: true,
                guest,
                region,
                ..Latency::default()
            }
            .spec(options),
            PaperRun::Touch => fill(Filler::zeros()),
            PaperRun::Redis => fill(Filler {
                redis: true,
                ..Filler::default()
            }),
            PaperRun::Matrix => fill(Filler {
                matrix: true,
                ..Filler::default()
            }),
            PaperRun::Memcached => memcached(1).spec(options),
            PaperRun::MemcachedBusyHost => BusyFill { fill: memcached(1) }.spec(options),
            PaperRun::MemcachedHalfTheCores => memcached(cores / 2).spec(options),
            PaperRun::MemcachedAllCores => memcached(cores).spec(options),
            PaperRun::Cg => {
                let duration = Duration::from_secs(per_tib(3 * 3600).max(300));
                NasCg {
                    duration,
                    guest,
                    ..NasCg::default()
                }
                .spec(options)
            }
            PaperRun::FragmentedByRedis => Fragmentation {
                redis: true,
                ..fragmentation
            }
            .spec(options),
            PaperRun::FragmentedByMix => Fragmentation {
                mix: true,
                ..fragmentation
            }
            .spec(options),
            PaperRun::Reclaim => reclaim.spec(options),
            PaperRun::Reclaim4x => Reclaim {
                factor: 2,
                ..reclaim
            }
            .spec(options),
            PaperRun::BootQuarterSize => boot(Size::mib(booted.bytes() / MIB / 4), 1, Some(1)),
            PaperRun::Boot => boot(booted, 1, Some(1)),
            PaperRun::BootAllCores => boot(booted, cores, Some(1)),
            PaperRun::BootNoKtask => boot(booted, cores, None),
            PaperRun::NoCompaction => compaction(None),
            PaperRun::Compaction => compaction(Some(1)),
            PaperRun::Trial(_) => anyhow::bail!("{role:?} is not of this paper"),
        }
    }
}

impl Paper for Zerosim<'_> {
    fn name(&self) -> &'static str {
        "0sim"
    }

    fn findings(&self) -> Vec<&'static Finding> {
        self.findings.clone()
    }

    fn runs(&self, host_bytes: u64) -> Result<Vec<(PaperRun, RunSpec)>> {
        // A round figure, which does not change with the host's kernel.
        let quarter_of_host = Size::mib((host_bytes / MIB).next_power_of_two() / 4);
        let on_host = quarter_of_host.min(Size::mib(self.args.size.bytes() / MIB / 2));
        let mut runs: Vec<(PaperRun, RunSpec)> = Vec::new();
        for &role in self.findings.iter().flat_map(|finding| finding.paper_runs) {
            if runs.iter().all(|(other, _)| *other != role) {
                runs.push((role, self.spec(role, on_host)?));
            }
        }
        Ok(runs)
    }

    fn prepare(&self, mut host: Host, to_do: &[PaperRun], _: &mut Batch) -> Result<()> {
        if to_do.contains(&PaperRun::MemcachedBusyHost) {
            let mut options = SetupOptions::default();
            options.steps.host_bmks = true;
            host = Plan::new(&options)?.apply(host)?;
        }
        if to_do.iter().copied().any(is_instrumented) {
            guest_kernel::install(host, &Recipe::instrumented(None)?.build()?, INSTRUMENTED)?;
        }
        Ok(())
    }
}

fn is_instrumented(role: PaperRun) -> bool {
    use PaperRun::*;
    matches!(
        role,
        Reclaim | Reclaim4x | BootQuarterSize | Boot | BootAllCores | BootNoKtask
    )
}
