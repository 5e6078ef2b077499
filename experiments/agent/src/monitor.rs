//! Sampling files and commands beside a workload.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use formats::lines::{ReclaimLine, SampleLine};
use formats::message::Reply;
use formats::monitor::{Monitor, Source, times_extension};

use crate::procfs::{self, Counters};
use crate::serve::{PATH, Replies};

/// Seconds that a command may take, so that one that hangs cannot hold up the run's end.
const COMMAND_LIMIT: &str = "60";
const SAMPLE_LIMIT: usize = 32 << 20;

/// A thread for each monitor, and the channel whose closing stops it.
pub struct Monitors(Vec<(Sender<()>, JoinHandle<Result<()>>)>);

impl Monitors {
    /// Returns when each has taken its first sample.
    pub fn start(monitors: &[Monitor], replies: &Replies) -> Result<Monitors> {
        let start = Instant::now();
        let mut threads = Vec::new();
        for monitor in monitors {
            let sampler = Sampler {
                monitor: monitor.clone(),
                replies: replies.clone(),
                start,
            };
            sampler.sample()?;
            if let Some(interval) = monitor.interval {
                let (stop, stopped) = mpsc::channel();
                let thread = thread::spawn(move || {
                    loop {
                        let wait = stopped.recv_timeout(until_next(start.elapsed(), interval));
                        sampler.sample()?;
                        if wait != Err(RecvTimeoutError::Timeout) {
                            return Ok(());
                        }
                    }
                });
                threads.push((stop, thread));
            }
        }
        Ok(Monitors(threads))
    }

    /// Takes the last samples. It fails if any sample did.
    pub fn finish(self) -> Result<()> {
        let threads = Vec::from_iter(self.0.into_iter().map(|(_stop, thread)| thread));
        (threads.into_iter())
            .map(|thread| thread.join().expect("a panic ends the agent"))
            .fold(Ok(()), Result::and)
    }
}

/// Samples keep to multiples of the interval, and skip those that they are too late for.
fn until_next(elapsed: Duration, interval: Duration) -> Duration {
    let late = elapsed.as_secs_f64() % interval.as_secs_f64();
    interval.saturating_sub(Duration::try_from_secs_f64(late).unwrap_or_default())
}

struct Sampler {
    monitor: Monitor,
    replies: Replies,
    start: Instant,
}

impl Sampler {
    fn sample(&self) -> Result<()> {
        let extension = &self.monitor.extension;
        let seconds = self.start.elapsed().as_secs_f64();
        let text = read(&self.monitor.source)
            .with_context(|| format!("the monitor for .{extension} failed"))?;
        self.send(extension.clone(), &text)?;
        if self.monitor.interval.is_some() {
            let lines = text.iter().filter(|&&byte| byte == b'\n').count() as u64;
            let time = format!("{}\n", SampleLine { seconds, lines });
            self.send(times_extension(extension), time.as_bytes())?;
        }
        Ok(())
    }

    fn send(&self, extension: String, text: &[u8]) -> Result<()> {
        self.replies.send(&Reply::Sample { extension }, text)
    }
}

/// Whole lines.
fn read(source: &Source) -> Result<Vec<u8>> {
    let mut text = match source {
        Source::File(path) => fs::read(path).with_context(|| format!("cannot read {path}"))?,
        Source::Command(words) => output_of(words)?,
        Source::Reclaim => reclaim()?.to_string().into(),
    };
    ensure!(text.len() <= SAMPLE_LIMIT, "a sample is over 32 MiB");
    if text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
    Ok(text)
}

fn output_of(words: &[String]) -> Result<Vec<u8>> {
    let output = Command::new("timeout")
        .args(["--verbose", "--signal=KILL", COMMAND_LIMIT])
        .args(words)
        .env("PATH", PATH)
        .stdin(Stdio::null())
        .output()?;
    ensure!(
        output.status.success(),
        "`{}` ended with {}: {}",
        words.join(" "),
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

fn reclaim() -> Result<ReclaimLine> {
    let (times, pages) = (procfs::study("reclaim")?, Counters::vmstat()?);
    let of = |kind: &str| {
        anyhow::Ok(formats::lines::Reclaim {
            nanos: times.get(&format!("{kind}_ns"))?,
            scanned: pages.get(&format!("pgscan_{kind}"))?,
            reclaimed: pages.get(&format!("pgsteal_{kind}"))?,
        })
    };
    Ok(ReclaimLine {
        idle: of("kswapd")?,
        direct: of("direct")?,
    })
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

    #[test]
    fn a_command_gives_whole_lines_or_its_complaint() {
        let run = |script: &str| {
            read(&Source::Command(
                ["sh", "-c", script].map(Into::into).into(),
            ))
        };
        assert_eq!(run("printf 'a\\nb'").unwrap(), b"a\nb\n");
        let error = run("echo sorry >&2; exit 3").unwrap_err();
        assert!(error.to_string().ends_with("3: sorry"), "{error}");
    }
}
