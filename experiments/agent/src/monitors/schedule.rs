//! Sampling at intervals, for a job's monitors and for a policy's collectors alike.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::sink::Sink;

/// Something that is done at intervals beside a workload, and reports to an `Out`.
pub struct Sampler<Out = Sink> {
    interval: Option<Duration>,
    sample: Box<Sample<Out>>,
}

type Sample<Out> = dyn FnMut(&mut Out, Turn) -> Result<()> + Send;

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Periodic,
    /// The workload has done its work, though its processes may not have ended.
    Last,
}

impl<Out> Sampler<Out> {
    /// With no interval, it has only its last turn.
    pub fn new(
        interval: Option<Duration>,
        sample: impl FnMut(&mut Out, Turn) -> Result<()> + Send + 'static,
    ) -> Self {
        let sample = Box::new(sample);
        Self { interval, sample }
    }
}

/// A thread for each sampler, so that a slow one delays no other, and the channel that stops it.
pub struct Schedule(Vec<(Sender<()>, JoinHandle<Result<()>>)>);

impl Schedule {
    /// Samples are due at `start` plus multiples of their interval.
    pub fn start<Out: Clone + Send + 'static>(
        samplers: Vec<Sampler<Out>>,
        start: Instant,
        out: &Out,
    ) -> Self {
        let threads = samplers.into_iter().map(|mut sampler| {
            let ((stop, stopped), mut out) = (mpsc::channel(), out.clone());
            let thread = thread::spawn(move || {
                while let Some(interval) = sampler.interval
                    && stopped.recv_timeout(until_next(start.elapsed(), interval))
                        == Err(RecvTimeoutError::Timeout)
                {
                    (sampler.sample)(&mut out, Turn::Periodic)?;
                }
                let _ = stopped.recv();
                (sampler.sample)(&mut out, Turn::Last)
            });
            (stop, thread)
        });
        Self(threads.collect())
    }

    /// Finishes the samplers one by one, in their order. It fails if any sample did.
    pub fn finish(self) -> Result<()> {
        let results = self.0.into_iter().map(|(stop, thread)| {
            drop(stop);
            thread.join().expect("a panic ends the process")
        });
        results.fold(Ok(()), Result::and)
    }
}

/// Samples keep to multiples of the interval, and skip those that they are too late for.
fn until_next(elapsed: Duration, interval: Duration) -> Duration {
    let late = elapsed.as_secs_f64() % interval.as_secs_f64();
    interval.saturating_sub(Duration::try_from_secs_f64(late).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_sample_does_not_shift_the_rest() {
        let wait = |millis| until_next(Duration::from_millis(millis), Duration::from_secs(2));
        assert_eq!(
            [0, 500, 7250].map(|at| wait(at).as_millis()),
            [2000, 1500, 750]
        );
    }

    fn named(name: char, interval: Option<Duration>) -> Sampler<Sender<char>> {
        Sampler::new(interval, move |out: &mut Sender<_>, _| Ok(out.send(name)?))
    }

    #[test]
    fn a_sampler_with_no_interval_waits_for_the_end() {
        let (out, samples) = mpsc::channel();
        let samplers = vec![named('a', Some(Duration::from_millis(5))), named('b', None)];
        let schedule = Schedule::start(samplers, Instant::now(), &out);
        assert_eq!(samples.iter().take(3).collect::<String>(), "aaa");
        schedule.finish().unwrap();
        assert!(samples.try_iter().collect::<String>().ends_with("ab"));
    }
}
