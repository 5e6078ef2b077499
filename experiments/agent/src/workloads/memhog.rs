//! Takes memory, touches all of it and gives it back, round after round.

use anyhow::{Context, Result, ensure};
use formats::workload::Memhog;
use rustix::mm::{Advice, mlock};

use crate::memory::{self, Mapping};
use crate::procfs::Stats;
use crate::sink::Sink;

/// What is touched between two reports. Each batch begins with its number.
const BATCH_BYTES: usize = 64 << 20;

pub fn run(settings: &Memhog, sink: &mut Sink) -> Result<()> {
    let bytes = memory::to_fill(settings.size, sink)?;
    repeat(bytes, settings.rounds.into(), Pages::Usual, sink)
}

pub fn repeat(bytes: u64, rounds: u64, pages: Pages, sink: &mut Sink) -> Result<()> {
    for round in 0..rounds {
        let report = |done| sink.progress(round * bytes + done, rounds * bytes);
        Hog::take(bytes, pages, report)?.check()?;
    }
    sink.fact("filled_bytes", bytes)?;
    sink.fact("rounds", rounds)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    Usual,
    /// With `mlock`, as a driver might keep its buffers.
    Pinned,
    /// Never huge, so that reclaim takes them one by one, and never zero, so that it writes them.
    ForSwap,
}

/// Memory that has all been touched.
pub struct Hog(Mapping);

impl Hog {
    /// `report` hears how many bytes are done.
    pub fn take(
        bytes: u64,
        pages: Pages,
        mut report: impl FnMut(u64) -> Result<()>,
    ) -> Result<Hog> {
        let mut mapping = Mapping::new(bytes, false)?;
        if pages == Pages::ForSwap {
            memory::advise(mapping.bytes(), Advice::LinuxNoHugepage)
                .context("cannot refuse huge pages")?;
        }
        let mut done = 0;
        for (number, batch) in (1u64..).zip(mapping.bytes().chunks_mut(BATCH_BYTES)) {
            if pages == Pages::Pinned {
                // SAFETY: the range is a live slice, and locking does not change it.
                unsafe { mlock(batch.as_mut_ptr().cast(), batch.len()) }
                    .context("cannot pin memory")?;
            }
            memory::touch(batch, u8::from(pages == Pages::ForSwap));
            batch[..8].copy_from_slice(&number.to_le_bytes());
            done += batch.len() as u64;
            report(done)?;
        }
        if pages == Pages::Pinned {
            let pinned = Stats::status("self")?.get("VmLck")?;
            ensure!(pinned >= bytes, "only {pinned} of {bytes} bytes are pinned");
        }
        Ok(Hog(mapping))
    }

    pub fn check(mut self) -> Result<()> {
        for (number, batch) in (1u64..).zip(self.0.bytes().chunks(BATCH_BYTES)) {
            ensure!(
                batch[..8] == number.to_le_bytes() && batch.last() == Some(&0),
                "part {number} of the hog's memory came back changed"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_page_is_noticed() {
        let take = || Hog::take(65 << 20, Pages::Usual, |_| Ok(())).unwrap();
        take().check().unwrap();
        let mut hog = take();
        hog.0.bytes()[BATCH_BYTES] = 0;
        assert!(hog.check().is_err());
    }
}
