//! Sampling files and commands beside a workload.

mod schedule;

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use formats::lines::{ReclaimLine, SampleLine};
use formats::message::Reply;
use formats::monitor::{Monitor, Source, times_extension};

pub use self::schedule::{Sampler, Schedule, Turn};
use crate::orphans;
use crate::procfs::{self, Stats};
use crate::serve::{PATH, Replies};

/// Seconds that a command may take, so that one that hangs cannot hold up the run's end.
const COMMAND_LIMIT: &str = "60";
const SAMPLE_LIMIT: usize = 32 << 20;

/// Returns when each monitor has taken its first sample.
pub fn start(monitors: &[Monitor], replies: &Replies) -> Result<Schedule> {
    let start = Instant::now();
    let mut periodic = Vec::new();
    for monitor in monitors.iter().cloned() {
        sample(&monitor, start, replies)?;
        if let interval @ Some(_) = monitor.interval {
            let again = move |replies: &mut Replies, _| sample(&monitor, start, replies);
            periodic.push(Sampler::new(interval, again));
        }
    }
    Ok(Schedule::start(periodic, start, replies))
}

fn sample(monitor: &Monitor, start: Instant, replies: &Replies) -> Result<()> {
    let send = |extension, text: &[u8]| replies.send(&Reply::Sample { extension }, text);
    let (extension, seconds) = (&monitor.extension, start.elapsed().as_secs_f64());
    let text =
        read(&monitor.source).with_context(|| format!("the monitor for .{extension} failed"))?;
    send(extension.clone(), &text)?;
    if monitor.interval.is_some() {
        let lines = text.iter().filter(|&&byte| byte == b'\n').count() as u64;
        let time = format!("{}\n", SampleLine { seconds, lines });
        send(times_extension(extension), time.as_bytes())?;
    }
    Ok(())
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
    let output = orphans::command("timeout")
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
