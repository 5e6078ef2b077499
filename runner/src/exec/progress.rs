//! Showing a run's events.

use std::fmt::Write;
use std::time::{Duration, Instant};

use formats::Size;
use formats::event::{Event, Phase, Progress};
use formats::summary::Summary;
use indicatif::{HumanBytes, HumanDuration};

use crate::ui::{self, Step};

pub struct Display {
    guest: Option<Size>,
    step: Option<Step>,
    /// The terminal has been lent to the guest.
    lent: bool,
    part: Option<Part>,
}

/// A rate is taken over one part of a workload, since each counts its bytes afresh.
struct Part {
    start: Instant,
    first_bytes: u64,
    last_bytes: u64,
}

impl Display {
    pub fn new(guest: Option<Size>) -> Self {
        Self {
            guest,
            step: None,
            lent: false,
            part: None,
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
        self.part = None;
        // The screen is the program's, and the terminal may still be raw as it ends.
        self.lent |= phase == Phase::Terminal;
        if self.lent || matches!(phase, Phase::Program | Phase::PipedProgram) {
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
            Phase::Workload | Phase::Program | Phase::PipedProgram | Phase::Terminal => {
                "Running the workload".into()
            }
            Phase::Collect => "Collecting results".into(),
        }));
    }

    fn advance(&mut self, progress: &Progress) {
        let (recent_bytes, recent_time) = self.recently(progress.filled_bytes, Instant::now());
        if let Some(step) = &self.step {
            let text = describe(progress, recent_bytes, recent_time);
            step.progress(progress.filled_bytes, progress.total_bytes, text);
        }
    }

    /// The bytes filled in this part so far, and the time that they took.
    fn recently(&mut self, filled_bytes: u64, now: Instant) -> (u64, Duration) {
        self.part.take_if(|part| filled_bytes < part.last_bytes);
        let part = self.part.get_or_insert(Part {
            start: now,
            first_bytes: filled_bytes,
            last_bytes: filled_bytes,
        });
        part.last_bytes = filled_bytes;
        (filled_bytes - part.first_bytes, now - part.start)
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
    if let Some(bytes) = summary.largest_fill_bytes {
        ui::note(format_args!(
            "At that rate, the host would hold a fill of about {}",
            HumanBytes(bytes)
        ));
    }
    if let Some(bytes) = summary.snapshot_bytes {
        ui::note(format_args!("The snapshot takes {}", HumanBytes(bytes)));
    }
    summary.clock.caveat().into_iter().for_each(ui::note);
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

    #[test]
    fn each_part_of_a_workload_has_its_own_rate() {
        let (mut display, start) = (Display::new(None), Instant::now());
        let mut report = |bytes, second| {
            let (bytes, time) = display.recently(bytes, start + Duration::from_secs(second));
            (bytes, time.as_secs())
        };
        assert_eq!(report(0, 0), (0, 0));
        assert_eq!(report(900, 90), (900, 90));
        assert_eq!(report(0, 100), (0, 0));
        assert_eq!(report(50, 105), (50, 5));
        assert_eq!(report(20, 110), (0, 0));
        assert_eq!(report(30, 111), (10, 1));
    }
}
