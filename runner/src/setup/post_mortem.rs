//! Why a kernel failed its trial, from what the host remembers once it is back.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::remote::{Cmd, Host, Shell};

/// Prints the last complaints of the boot before this one, if that was of the kernel `$1`.
const TRIAL_LOG: &str = r#"
    journalctl --boot -1 --dmesg --output cat | grep -F "Linux version $1" > /dev/null
    journalctl --boot -1 --priority warning --output cat --lines 5 --quiet
"#;
const LAST_ENTRIES: &str = r#"
    for boot in -2 -1 0; do journalctl --boot "$boot" --lines 1 --output json --quiet; done
"#;

/// Completes "the new kernel ...", and gives the end of its log. `time` is what it was allowed.
pub fn examine(host: &Host, release: &str, time: Duration) -> Result<(&'static str, String)> {
    let log = host.output(&Cmd::script(TRIAL_LOG).arg(release).sudo())?;
    let entries = host.output(&Cmd::script(LAST_ENTRIES).sudo())?.stdout;
    let keeps_logs = host.test(&Cmd::new("test").args(["-d", "/var/log/journal"]))?;
    let cause = match (log.status, trial_length(&entries)) {
        (1.., _) if !keeps_logs => "crashed, hung or had no network",
        (1.., _) => "crashed or hung before it wrote to its disk",
        (0, None) => "reached its disk, but then crashed, hung or had no network",
        (0, Some(length)) if length < time / 2 => "crashed",
        (0, Some(_)) => "reached its disk, but then hung or had no network",
    };
    Ok((cause, log.stdout.trim_end().into()))
}

/// How long the middle one of three boots ran. A panic logs nothing, and firmware can take longer
/// than a trial, so this is the time until the next boot less what the reboot before it took.
fn trial_length(last_entries: &str) -> Option<Duration> {
    let span = |line| {
        let entry: Value = serde_json::from_str(line).ok()?;
        let micros = |field| entry.get(field)?.as_str()?.parse::<u64>().ok();
        let end = micros("__REALTIME_TIMESTAMP")?;
        Some(end.checked_sub(micros("__MONOTONIC_TIMESTAMP")?)?..end)
    };
    let [before, trial, after] = &last_entries.lines().filter_map(span).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let reboot = trial.start.saturating_sub(before.end);
    let length = after.start.saturating_sub(trial.start + reboot);
    Some(Duration::from_micros(length))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(seconds: u64, uptime: u64) -> String {
        format!(
            "{{\"__REALTIME_TIMESTAMP\":\"{seconds}000000\",\"__MONOTONIC_TIMESTAMP\":\"{uptime}000000\"}}\n"
        )
    }

    #[test]
    fn slow_firmware_does_not_make_a_crash_look_like_a_hang() {
        // Each reboot takes 600 s, and the trial that starts at 1600 ends 30 s later.
        let entries = [entry(1000, 900), entry(1610, 10), entry(2280, 50)];
        assert_eq!(
            trial_length(&entries.concat()),
            Some(Duration::from_secs(30))
        );
        assert_eq!(trial_length(&entries[1..].concat()), None);
    }
}
