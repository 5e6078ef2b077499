//! The runs that the 0sim paper's findings rest on.

use std::time::Duration;

use anyhow::Result;
use formats::Size;
use formats::job::OwnKernel;
use formats::size::{MIB, TIB};
use formats::workload::CgClass;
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
use crate::exp::exp00015::InternalFragmentation;
use crate::exp::workloads::Class;
use crate::exp::{Experiment, exp00008};
use crate::kernel::Recipe;
use crate::remote::Host;
use crate::setup::guest_kernel;
use crate::setup::{Plan, SetupOptions};
use crate::spec::{GuestArgs, HOSTS_KERNEL, Options, RunSpec};
use crate::studies::batch::Batch;

/// Enough for several timer ticks.
const READINGS: u64 = 4_000_000;
const ACCESSES: u64 = 100_000;

pub struct Zerosim<'a> {
    args: &'a Command,
    findings: Vec<&'static Finding>,
}

impl<'a> Zerosim<'a> {
    pub fn new(args: &'a Command) -> Result<Self> {
        let findings = pick(&FINDINGS, |finding| finding.id, &args.only)?;
        Ok(Self { args, findings })
    }

    /// `host_size` is a round figure, which does not change with the host's kernel.
    fn spec(&self, role: PaperRun, host_size: Size, mut options: Options) -> Result<RunSpec> {
        let Command { size, cores, .. } = *self.args;
        let part = |size: Size, parts| Size::mib(size.bytes() / MIB / parts);
        let on_host = part(host_size, 4).min(part(size, 2));
        let bare = |baseline| BareMetal::from(baseline).spec(&self.args.options());
        // Whatever the host's guests boot otherwise.
        options.guest.guest_kernel = Some(kernel_for(role).into());
        options.guest.disable_tsc |= matches!(role, Unhidden(_));
        options.guest.disable_zswap = role == Uncompressed;
        let options = &options;

        let guest = GuestArgs::new(size, 1);
        let per_tib = |amount: u64| amount * size.bytes() / TIB;
        let stats_interval = Duration::from_millis(per_tib(30_000).clamp(250, 30_000));
        let region = Some(match role {
            SmallLocality | SmallLocalityOnHost => Size::mib(1),
            _ => on_host.min(Size::gib(4)),
        });
        let fill = |cores, filling| Fill::new(GuestArgs::new(size, cores), filling, None);
        // A small guest has too few pages for the kernel to defer any.
        let booted = size.max(Size::gib(4));
        let boot = |size, cores, ktask_div: Option<u32>| BootInit {
            guest: GuestArgs::new(size, cores),
            ktask_div,
            no_ktask: ktask_div.is_none(),
        };

        let fragmented = |by, proactiveness| {
            let mut run = Fragmentation::default();
            (run.stats_interval, run.guest.shape) = (stats_interval, guest);
            (run.redis, run.mix) = (by == FragmentedByRedis, by == FragmentedByMix);
            run.proactiveness = proactiveness;
            run.spec(options)
        };

        match role {
            Unhidden(&role) => self.spec(role, host_size, options.clone()),
            TimeLoopOnHost => bare(Baseline::TimeLoop { n: READINGS }),
            TouchOnHost => bare(Baseline::touch_zeros(on_host)),
            MemcachedOnHost => bare(Baseline::Memcached { size: on_host }),
            LocalityOnHost | SmallLocalityOnHost => bare(Baseline::LocalityMemAccess {
                n: ACCESSES,
                region: Region::new(region),
            }),
            TimeLoop => Latency::new(guest, READINGS, None).spec(options),
            Locality | SmallLocality => Latency::new(guest, ACCESSES, region).spec(options),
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
            // Swap has to hold all of it, so it cannot be of the size under study.
            Compressed | Uncompressed => {
                let guest = GuestArgs::new(size.min(Size::mib(2 * host_size.bytes() / MIB)), 1);
                Fill::new(guest, Filling::Memcached, None).spec(options)
            }
            Slabs => {
                let size = Some(part(size, 8));
                InternalFragmentation {
                    guest,
                    value_bytes: Vec::new(),
                    size,
                }
                .spec(options)
            }
            Cg => {
                // Its data is all there after the first iteration. A host that had to evict it
                // meanwhile would take days.
                let class = CgClass::for_guest(size).min(CgClass::within(part(host_size, 2)));
                NasCg {
                    duration: Duration::from_secs(1),
                    guest,
                    warmup: false,
                    evict: !options.stock,
                    class: Class { class: Some(class) },
                }
                .spec(options)
            }
            FragmentedByRedis | FragmentedByMix => fragmented(role, None),
            Unproactive(&by) => fragmented(by, Some(0)),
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
            NoCompaction | Spinning | Compaction => {
                let compactor = Compactor {
                    continual_compaction: (role == Compaction).then_some(1),
                    spin: role == Spinning,
                    interval: Duration::from_secs(60),
                };
                GuestCompaction {
                    guest,
                    size: None,
                    compactor,
                }
                .spec(options)
            }
            Trial(_) | Far(_) => anyhow::bail!("{role:?} is not of this paper"),
        }
    }
}

impl Paper for Zerosim<'_> {
    fn findings(&self) -> (&'static str, &[&'static Finding]) {
        ("0sim", &self.findings)
    }

    fn runs(&self, host_bytes: u64) -> Result<Vec<(PaperRun, RunSpec)>> {
        let host_size = Size::mib((host_bytes / MIB).next_power_of_two());
        let roles = self.findings.iter().flat_map(|it| it.paper_runs(&[]));
        let run = |role| Ok((role, self.spec(role, host_size, self.args.guest_options())?));
        roles.unique().map(run).collect()
    }

    fn prepare(&self, mut host: Host, to_do: &[PaperRun], _: &mut Batch) -> Result<()> {
        if to_do
            .iter()
            .any(|role| matches!(role, MemcachedBusyHost | Unhidden(MemcachedBusyHost)))
        {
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
        FragmentedByRedis | FragmentedByMix | Unproactive(_) => OwnKernel::Plain.name(),
        _ => HOSTS_KERNEL,
    }
}

fn is_instrumented(role: PaperRun) -> bool {
    matches!(
        role,
        Reclaim
            | Reclaim4x
            | BootQuarterSize
            | Boot
            | BootAllCores
            | BootNoKtask
            | NoCompaction
            | Spinning
            | Compaction
    )
}
