//! Showing a run's events.

use std::fmt::Write;
use std::time::{Duration, Instant};

use formats::Size;
use formats::event::{Event, Phase, Progress};
use formats::summary::{Clock, Summary};
use indicatif::{HumanBytes, HumanDuration};

use crate::ui::{self, Step};

pub struct Display {
    guest: Option<Size>,
    step: Option<Step>,
    /// The terminal has been lent to the guest.
    lent: bool,
    /// The phase's first report, from which its rate is taken.
    first: Option<(Instant, u64)>,
}

impl Display {
    pub fn new(guest: Option<Size>) -> Self {
        Self {
            guest,
            step: None,
            lent: false,
            first: None,
        }
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Phase(phase) => self.begin(*phase),
            Event::Progress(progress) => self.advance(progress),
            Event::Warning(warning) => ui::warn(warning),
            Event::Heartbeat => {}
            Event::End(_) => self.step = None,
        }
    }

    fn begin(&mut self, phase: Phase) {
        // Collection also follows a failure, so it is no sign that the phase before is done.
        if let Some(step) = self.step.take().filter(|_| phase != Phase::Collect) {
            step.finish();
        }
        self.first = None;
        // The screen is the program's, and the terminal may still be raw as it ends.
        self.lent |= phase == Phase::Terminal;
        if self.lent || phase == Phase::Program {
            return;
        }
        self.step = Some(Step::start(match phase {
            Phase::Restore => "Restoring the guest".into(),
            Phase::Prepare => "Preparing the guest".into(),
            Phase::Debugger(_) => "Waiting for the debugger".into(),
            Phase::Save => "Saving the guest".into(),
            Phase::Boot => format!(
                "Booting a guest of {}",
                HumanBytes(self.guest.map_or(0, Size::bytes))
            ),
            Phase::Calibrate => "Calibrating its clock".into(),
            Phase::HostBuild => "Starting a kernel build on the host".into(),
            Phase::Warmup => "Warming up".into(),
            Phase::Workload | Phase::Program | Phase::Terminal => "Running the workload".into(),
            Phase::Collect => "Collecting results".into(),
        }));
    }

    fn advance(&mut self, progress: &Progress) {
        // A workload of several parts counts each from zero.
        self.first.take_if(|first| progress.filled_bytes < first.1);
        let (start, filled_at_start) = *self
            .first
            .get_or_insert((Instant::now(), progress.filled_bytes));
        if let Some(step) = &self.step {
            let text = describe(
                progress,
                progress.filled_bytes - filled_at_start,
                start.elapsed(),
            );
            step.progress(progress.filled_bytes, progress.total_bytes, text);
        }
    }
}

/// `recent_bytes` were filled in the last `recent_time`.
fn describe(progress: &Progress, recent_bytes: u64, recent_time: Duration) -> String {
    let Progress {
        filled_bytes,
        total_bytes,
        compression_ratio,
    } = *progress;
    let mut text = format!(
        "{} of {}",
        HumanBytes(filled_bytes),
        HumanBytes(total_bytes)
    );
    let still_to_go = total_bytes.saturating_sub(filled_bytes) as f64 / recent_bytes as f64;
    if let Ok(left) = Duration::try_from_secs_f64(recent_time.as_secs_f64() * still_to_go) {
        let _ = write!(text, ", {} left", HumanDuration(left));
    }
    if let Some(ratio) = compression_ratio {
        let _ = write!(text, ", compressed {ratio:.0}:1");
    }
    text
}

/// The last words on a run that completed.
pub fn conclude(summary: &Summary) {
    if summary.guest_bytes == 0 {
        ui::note(format_args!("Completed in {:.1} s", summary.wall_seconds));
    } else {
        ui::note(format_args!(
            "Completed in {:.1} s of wall time and {:.1} s of guest time; at most {} stored and {} spilled",
            summary.wall_seconds,
            summary.guest_seconds,
            HumanBytes(summary.stored_bytes_peak),
            HumanBytes(summary.spilled_bytes_peak),
        ));
    }
    if let Some(bytes) = summary.snapshot_bytes {
        ui::note(format_args!("The snapshot takes {}", HumanBytes(bytes)));
    }
    if summary.clock != Clock::Hardware {
        ui::note(
            "The host is emulated: timings show how software scales, not how fast a processor is",
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_left_is_shown_once_there_is_a_rate() {
        let progress = Progress {
            filled_bytes: 1 << 30,
            total_bytes: 4 << 30,
            compression_ratio: Some(215.4),
        };
        let text = |bytes, seconds| describe(&progress, bytes, Duration::from_secs(seconds));
        assert_eq!(text(0, 0), "1.00 GiB of 4.00 GiB, compressed 215:1");
        assert_eq!(
            text(1 << 30, 60),
            "1.00 GiB of 4.00 GiB, 3 minutes left, compressed 215:1"
        );
    }
}
