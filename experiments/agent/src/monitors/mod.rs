//! Sampling files and commands beside a workload.

mod schedule;

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use formats::lines::{ReclaimLine, SampleLine};
use formats::message::Reply;
use formats::monitor::{Monitor, Source, times_extension};

pub use self::schedule::{Sampler, Schedule};
use crate::procfs::{self, Stats};
use crate::serve::{PATH, Replies};

/// Seconds that a command may take, so that one that hangs cannot hold up the run's end.
const COMMAND_LIMIT: &str = "60";
const SAMPLE_LIMIT: usize = 32 << 20;

/// Returns when each monitor has taken its first sample.
pub fn start(monitors: &[Monitor], replies: &Replies) -> Result<Schedule> {
    let start = Instant::now();
    let mut periodic: Vec<Box<dyn Sampler<Replies>>> = Vec::new();
    for monitor in monitors.iter().cloned() {
        let mut sampler = MonitorSampler { monitor, start };
        sampler.sample(&mut replies.clone())?;
        if sampler.interval().is_some() {
            periodic.push(Box::new(sampler));
        }
    }
    Ok(Schedule::start(periodic, start, replies))
}

struct MonitorSampler {
    monitor: Monitor,
    start: Instant,
}

impl Sampler<Replies> for MonitorSampler {
    fn interval(&self) -> Option<Duration> {
        self.monitor.interval
    }

    fn sample(&mut self, replies: &mut Replies) -> Result<()> {
        let send = |extension, text: &[u8]| replies.send(&Reply::Sample { extension }, text);
        let extension = &self.monitor.extension;
        let seconds = self.start.elapsed().as_secs_f64();
        let text = read(&self.monitor.source)
            .with_context(|| format!("the monitor for .{extension} failed"))?;
        send(extension.clone(), &text)?;
        if self.monitor.interval.is_some() {
            let lines = text.iter().filter(|&&byte| byte == b'\n').count() as u64;
            let time = format!("{}\n", SampleLine { seconds, lines });
            send(times_extension(extension), time.as_bytes())?;
        }
        Ok(())
    }
}

/// A sample, which is always whole lines.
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
    let (times, pages) = (procfs::study("reclaim")?, Stats::vmstat()?);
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
