//! The runs that DiME's findings rest on.

use anyhow::Result;
use formats::Size;
use formats::far_memory::Local;
use formats::size::MIB;
use itertools::Itertools;
use plotting::findings::far_memory::FarRun::*;
use plotting::findings::far_memory::{FINDINGS, FarRun};
use plotting::findings::{Finding, PaperRun};

use super::{Command, Paper, pick};
use crate::exp::Experiment;
use crate::exp::exp00013::{self, Beside};
use crate::remote::Host;
use crate::spec::RunSpec;
use crate::studies::batch::Batch;

/// One way, so the delays are twice these.
const LATENCIES_NS: [u64; 9] = [500, 1000, 2000, 3000, 4000, 5000, 10_000, 25_000, 50_000];
/// So fast that a page takes no time to send.
const BANDWIDTH_BPS: u64 = 1_000_000_000_000_000;
/// The thesis has 1 GB of records in a machine of 6.
const MOST_RECORDS: Size = Size::gib(1);

pub struct Dime<'a> {
    args: &'a Command,
    findings: Vec<&'static Finding>,
}

impl<'a> Dime<'a> {
    pub fn new(args: &'a Command) -> Result<Self> {
        let findings = pick(&FINDINGS, |finding| finding.id, &args.only)?;
        Ok(Self { args, findings })
    }

    fn spec(&self, role: PaperRun) -> Result<RunSpec> {
        let PaperRun::Far(run) = role else {
            anyhow::bail!("{role:?} is not of this paper");
        };
        self.experiment(run).spec(&self.args.guest_options())
    }

    fn experiment(&self, run: FarRun) -> exp00013::Dime {
        let records = MOST_RECORDS.min(Size::mib(self.args.size.bytes() / MIB / 32));
        let mut it = match run {
            Delays => exp00013::Dime::gups(Size::mib(64), 10_000, 1000),
            _ => exp00013::Dime::redis(records),
        };
        match run {
            Delays => {
                (it.latency_ns, it.bandwidth_bps) = (LATENCIES_NS.into(), vec![BANDWIDTH_BPS])
            }
            NoDelay | NoDelayOnSwap => {
                (it.latency_ns, it.bandwidth_bps) = (vec![0], vec![BANDWIDTH_BPS])
            }
            _ => it.local = [40.0, 60.0].map(Local::Percent).into(),
        }
        it.system_wide = matches!(run, NoDelayOnSwap | AloneOnSwap | InPoolOnSwap);
        it.beside = match run {
            BesideUnemulated => Some(Beside::Unemulated),
            BesideInstance => Some(Beside::Instance),
            InPool | InPoolOnSwap => Some(Beside::Pool),
            _ => None,
        };
        it
    }
}

impl Paper for Dime<'_> {
    fn findings(&self) -> (&'static str, &[&'static Finding]) {
        ("DiME", &self.findings)
    }

    fn runs(&self, _: u64) -> Result<Vec<(PaperRun, RunSpec)>> {
        let roles = self.findings.iter().flat_map(|it| it.paper_runs(&[]));
        let run = |role| Ok((role, self.spec(role)?));
        roles.unique().map(run).collect()
    }

    fn prepare(&self, _: Host, _: &[PaperRun], _: &mut Batch) -> Result<()> {
        Ok(())
    }
}
