//! The monitors that `--monitor` and experiment files can ask for by name.

use std::time::Duration;

use anyhow::{Context, Result};
use formats::monitor::{Monitor, Source};
use formats::program::PID_FILE;

use crate::parse;

pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

/// Prints the smaps of the workload's process and its descendants, since a command is often a shell
/// and a built-in workload may start a server. Any of these processes may just have ended.
const SMAPS: &str = r#"
    of() { tail -vn +1 "/proc/$1/smaps"; for child in $(pgrep -P "$1"); do of "$child"; done; }
    [ ! -e "$1" ] || of "$(cat "$1")"
    true
"#;

/// Each name is also the extension of the monitor's result file.
fn built_in() -> [(&'static str, Source); 4] {
    let smaps = ["sh", "-c", SMAPS, "sh", PID_FILE].map(String::from);
    [
        ("meminfo", Source::file("/proc/meminfo")),
        ("vmstat", Source::file("/proc/vmstat")),
        ("buddyinfo", Source::file("/proc/buddyinfo")),
        ("smaps", Source::Command(smaps.into())),
    ]
}

pub fn names() -> String {
    built_in().map(|(name, _)| format!("`{name}`")).join(", ")
}

pub fn source(name: &str) -> Result<Source> {
    let found = built_in().into_iter().find(|(known, _)| *known == name);
    found.map(|(_, source)| source).with_context(|| {
        format!(
            "no monitor is named `{name}`, only {}; an experiment file can monitor any command",
            names()
        )
    })
}

/// For `value_parser`: `NAME[:INTERVAL]`.
pub fn parse(text: &str) -> Result<Monitor> {
    let (name, interval) = match text.split_once(':') {
        Some((name, time)) => (name, parse::time(time)?),
        None => (text, DEFAULT_INTERVAL),
    };
    let name = name.to_lowercase();
    Ok(Monitor::every(interval, source(&name)?, &name))
}
