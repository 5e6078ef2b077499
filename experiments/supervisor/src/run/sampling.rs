//! Sampling a workload, and saving what was sampled of it and of the boot.

use anyhow::{Result, bail};
use formats::message::{Reply, Request};
use formats::sampling::{FOLDED, KernelMap, Observed, Part, Profile};

use super::{Session, unexpected};
use crate::profile::{Orc, Symbols, Timeline};

/// What is needed to read the samples. It is fetched before a workload can hang the guest.
pub(super) struct Sampled {
    kernel: KernelMap,
    orc: Option<Orc>,
}

impl Session<'_, '_> {
    pub(super) fn start_sampling(&mut self) -> Result<Option<Sampled>> {
        if self
            .agent
            .guest()
            .is_none_or(|guest| guest.recorder.is_none())
        {
            return Ok(None);
        }
        let tsc_khz = self.host.tsc_khz;
        let kernel = match self.ask(&Request::Observe { tsc_khz })? {
            Reply::Kernel(kernel) => kernel,
            other => bail!(unexpected(&other)),
        };
        if kernel.symbols.is_empty() {
            let warning =
                "the flame graph cannot name the kernel's functions without CONFIG_KALLSYMS";
            self.report.warn(warning.into());
        }
        let guest = self.guest()?;
        let orc = kernel.text_address.map(|text| {
            let read = |offset, bytes| guest.read_memory(text.wrapping_add(offset), bytes);
            Orc::load(&Symbols::parse(&kernel.symbols), read)
        });
        let orc = orc.transpose()?.flatten();
        guest.start_sampling(Part::Workload)?;
        Ok(Some(Sampled { kernel, orc }))
    }

    pub(super) fn save_samples(&mut self, sampled: Sampled, has_failed: bool) -> Result<()> {
        if self.clock_stats()?.iter().any(|vcpu| vcpu.lost_samples > 0) {
            bail!("samples were lost, as the host had no room for them in /var/tmp");
        }
        let Some(recorder) = self.guest()?.recorder.take() else {
            return Ok(());
        };
        let timeline = Timeline::read(&recorder.recordings, sampled.orc.as_ref())?;
        let mut observed = self
            .observed(&timeline, has_failed)
            .unwrap_or_else(|| Observed {
                warnings: vec![
                    "the flame graph names only the kernel's code, as the guest no longer answers"
                        .into(),
                ],
                ..Observed::default()
            });
        for warning in observed.warnings.drain(..) {
            self.report.warn(warning);
        }

        let symbols = Symbols::parse(&observed.kernel.as_ref().unwrap_or(&sampled.kernel).symbols);
        let (folded, stalls) = timeline.describe(
            &symbols,
            &observed,
            recorder.period_cycles,
            self.host.tsc_khz,
        );
        self.report.summary.profile = Some(Profile {
            sample_seconds: self.seconds(recorder.period_cycles),
            effective_seconds: timeline.effective_seconds(self.host.tsc_khz),
            stalls,
        });
        self.report.results.write(FOLDED, folded.as_bytes())
    }

    fn observed(&mut self, timeline: &Timeline, has_failed: bool) -> Option<Observed> {
        self.end_workload().then_some(())?;
        self.agent
            .send(&Request::Name(timeline.user_stacks()))
            .ok()?;
        let limit = if has_failed {
            self.plan.hang_limit
        } else {
            self.plan.boot_limit
        };
        self.await_evidence(limit, |reply| match reply {
            Reply::Observed(observed) => Some(observed),
            _ => None,
        })
    }
}
