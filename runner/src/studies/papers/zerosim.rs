//! The runs that the 0sim paper's findings rest on.

use std::time::Duration;

use anyhow::{Result, ensure};
use formats::Size;
use formats::job::OwnKernel;
use formats::size::{MIB, TIB};
use itertools::Itertools;
use plotting::findings::PaperRun::*;
use plotting::findings::{FINDINGS, Finding, PaperRun};

use super::{Command, Paper, pick};
use crate::exp::exp00000::{Fill, Filling};
use crate::exp::exp00002::{Latency, Region};
use crate::exp::exp00003::{Compactor, GuestCompaction};
use crate::exp::exp00005::NasCg;
use crate::exp::exp00006::BootInit;
use crate::exp::exp00007::Fragmentation;
use crate::exp::exp00009::BusyFill;
use crate::exp::exp00010::{BareMetal, Baseline};
use crate::exp::{Experiment, exp00008};
use crate::kernel::Recipe;
use crate::remote::Host;
use crate::setup::guest_kernel;
use crate::setup::{Plan, SetupOptions};
use crate::spec::{GuestArgs, HOSTS_KERNEL, RunSpec};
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
        // Whatever the host's guests boot otherwise.
        let mut options = self.args.options();
        options.guest.guest_kernel = Some(kernel_for(role).into());
        let options = &options;

        let guest = GuestArgs::new(size, 1);
        let per_tib = |amount: u64| amount * size.bytes() / TIB;
        let stats_interval = Duration::from_millis(per_tib(30_000).clamp(250, 30_000));
        let region = Some(on_host.min(Size::gib(4)));
        let fill = |cores, filling| Fill::new(GuestArgs::new(size, cores), filling, None);
        // A small guest has too few pages for the kernel to defer any.
        let booted = size.max(Size::gib(4));
        let boot = |size, cores, ktask_div: Option<u32>| BootInit {
            guest: GuestArgs::new(size, cores),
            ktask_div,
            no_ktask: ktask_div.is_none(),
        };

        match role {
            TimeLoopOnHost => bare(Baseline::TimeLoop { n: READINGS }),
            TouchOnHost => bare(Baseline::touch_zeros(on_host)),
            MemcachedOnHost => bare(Baseline::Memcached { size: on_host }),
            LocalityOnHost => bare(Baseline::LocalityMemAccess {
                n: ACCESSES,
                region: Region::new(region),
            }),
            TimeLoop => Latency::new(guest, READINGS, None).spec(options),
            Locality => Latency::new(guest, ACCESSES, region).spec(options),
            Touch => fill(1, Filling::Zeros).spec(options),
            Redis => fill(1, Filling::Redis).spec(options),
            Matrix => fill(1, Filling::Matrix).spec(options),
            Memcached => fill(1, Filling::Memcached).spec(options),
            MemcachedHalfTheCores => fill(cores / 2, Filling::Memcached).spec(options),
            MemcachedAllCores => fill(cores, Filling::Memcached).spec(options),
            MemcachedBusyHost => {
                let fill = fill(1, Filling::Memcached);
                BusyFill { fill }.spec(options)
            }
            Cg => {
                let duration = Duration::from_secs(per_tib(3 * 3600).max(300));
                NasCg {
                    duration,
                    guest,
                    ..NasCg::default()
                }
                .spec(options)
            }
            FragmentedByRedis | FragmentedByMix => {
                let mut run = Fragmentation::default();
                (run.stats_interval, run.guest.shape) = (stats_interval, guest);
                (run.redis, run.mix) = (role == FragmentedByRedis, role == FragmentedByMix);
                run.spec(options)
            }
            Reclaim | Reclaim4x => {
                let mut run = exp00008::Reclaim::default();
                (run.stats_interval, run.guest.shape) = (stats_interval, guest);
                (run.memcached, run.factor) = (true, if role == Reclaim4x { 2 } else { 0 });
                run.spec(options)
            }
            BootQuarterSize => boot(Size::mib(booted.bytes() / MIB / 4), 1, Some(1)).spec(options),
            Boot => boot(booted, 1, Some(1)).spec(options),
            BootAllCores => boot(booted, cores, Some(1)).spec(options),
            BootNoKtask => boot(booted, cores, None).spec(options),
            NoCompaction | Compaction => {
                let compactor = Compactor {
                    continual_compaction: (role == Compaction).then_some(1),
                    interval: Duration::from_secs(60),
                };
                GuestCompaction {
                    guest,
                    size: None,
                    compactor,
                }
                .spec(options)
            }
            Trial(_) => anyhow::bail!("{role:?} is not of this paper"),
        }
    }
}

impl Paper for Zerosim<'_> {
    fn findings(&self) -> (&'static str, &[&'static Finding]) {
        ("0sim", &self.findings)
    }

    fn runs(&self, host_bytes: u64) -> Result<Vec<(PaperRun, RunSpec)>> {
        // A round figure, which does not change with the host's kernel.
        let quarter_of_host = Size::mib((host_bytes / MIB).next_power_of_two() / 4);
        let on_host = quarter_of_host.min(Size::mib(self.args.size.bytes() / MIB / 2));
        let roles = self.findings.iter().flat_map(|finding| finding.paper_runs);
        let run = |&role| Ok((role, self.spec(role, on_host)?));
        roles.unique().map(run).collect()
    }

    fn prepare(&self, mut host: Host, to_do: &[PaperRun], _: &mut Batch) -> Result<()> {
        if to_do.contains(&PaperRun::MemcachedBusyHost) {
            let mut options = SetupOptions::default();
            options.steps.host_bmks = true;
            host = Plan::new(&options)?.apply(host)?;
        }
        if to_do.iter().copied().any(is_instrumented) {
            let kernel = OwnKernel::Instrumented;
            guest_kernel::install(host, &Recipe::own(kernel, None)?.build()?, kernel.name())?;
        }
        Ok(())
    }
}

/// The runs that validate the simulator are compared with runs that have no guest, or with each other.
fn kernel_for(role: PaperRun) -> &'static str {
    match role {
        _ if is_instrumented(role) => OwnKernel::Instrumented.name(),
        FragmentedByRedis | FragmentedByMix | NoCompaction | Compaction => OwnKernel::Plain.name(),
        _ => HOSTS_KERNEL,
    }
}

fn is_instrumented(role: PaperRun) -> bool {
    matches!(
        role,
        Reclaim | Reclaim4x | BootQuarterSize | Boot | BootAllCores | BootNoKtask
    )
}
