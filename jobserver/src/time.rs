//! Times, in milliseconds. Moments count from 1970, since they must outlast a restart.

use std::thread;
use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, Utc};

pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
const LONGEST: Millis = 10 * 365 * 24 * 60 * MINUTE;
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub fn now() -> Millis {
    Utc::now().timestamp_millis()
}

pub fn iso(moment: Millis) -> String {
    let moment = DateTime::from_timestamp_millis(moment).unwrap_or_default();
    moment.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Zero for a span that is negative.
pub fn duration(span: Millis) -> Duration {
    Duration::from_millis(span.try_into().unwrap_or(0))
}

/// Sleeps, for longer as a wait goes on.
pub fn pause(start: Instant) {
    thread::sleep((start.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
}

/// Waits until `is_over` or for `limit`, whichever comes first.
pub fn poll(limit: Duration, mut is_over: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_over() && start.elapsed() < limit {
        pause(start);
    }
}

/// A timeout of zero is no limit.
pub fn limit(timeout: Option<Millis>) -> Option<Millis> {
    timeout.filter(|&timeout| timeout > 0)
}

/// For `value_parser`: a bare number is minutes.
pub fn minutes(text: &str) -> Result<Millis, String> {
    parse(text, 60.0).ok_or("write minutes, or a time such as 90s or 10h, up to ten years".into())
}

/// For `value_parser`: a bare number is seconds.
pub fn seconds(text: &str) -> Result<Millis, String> {
    parse(text, 1.0).ok_or("write seconds, or a time such as 5m, up to ten years".into())
}

fn parse(text: &str, unit_seconds: f64) -> Option<Millis> {
    let span = match text.parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * unit_seconds).ok()?,
        Err(_) => humantime::parse_duration(text).ok()?,
    };
    // Rounded up, because zero means no limit.
    let span = span.as_micros().div_ceil(1000).try_into().ok();
    span.filter(|&span| span <= LONGEST)
}

/// A limit in the unit in which limits are given, if it is a whole number of them.
pub fn describe_limit(span: Millis) -> String {
    match span % MINUTE {
        0 => format!("{}m", span / MINUTE),
        _ => humantime::format_duration(duration(span)).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_minutes_unless_they_say_otherwise() {
        for (typed, shown) in [("600", "600m"), ("0.05", "3s"), ("2h", "120m")] {
            assert_eq!(describe_limit(minutes(typed).unwrap()), shown);
        }
        for typed in ["-1", "nan", "1e30", "soon"] {
            assert!(minutes(typed).is_err(), "{typed}");
        }
    }
}
