//! Having the kernel sample the vCPUs into scratch files.

use std::fs::File;

use anyhow::Result;
use formats::sampling::Part;
use formats::size::MIB;
use rustix::fs::{OFlags, fcntl_setfl};

use crate::clock::GuestClock;
use crate::qemu;

/// The period doubles each time that a file has grown by this much, so a long run fills no disk.
const BYTES_PER_DOUBLING: u64 = 32 * MIB;

pub struct Recorder {
    /// The period at the start of each part.
    pub period_cycles: u64,
    pub recordings: Vec<(Part, File)>,
    /// How often the period has doubled, while a part is being sampled.
    doublings: Option<u64>,
}

impl Recorder {
    pub fn new(period_cycles: u64) -> Self {
        Self {
            period_cycles,
            recordings: Vec::new(),
            doublings: None,
        }
    }

    pub fn start(&mut self, part: Part, clock: &GuestClock) -> Result<()> {
        let file = qemu::scratch_file()?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        clock.sample(&file, self.period_cycles)?;
        self.recordings.push((part, file));
        self.doublings = Some(0);
        Ok(())
    }

    pub fn thin_out(&mut self, clock: &GuestClock) -> Result<()> {
        if let Some(((_, file), doublings)) = self.recordings.last().zip(self.doublings.as_mut())
            && file.metadata()?.len() / BYTES_PER_DOUBLING > *doublings
        {
            *doublings += 1;
            clock.sample(file, self.period_cycles << *doublings)?;
        }
        Ok(())
    }

    pub fn stop(&mut self, clock: &GuestClock) -> Result<()> {
        let running = self.recordings.last().zip(self.doublings.take());
        running.map_or(Ok(()), |((_, file), _)| clock.sample(file, 0))
    }
}
