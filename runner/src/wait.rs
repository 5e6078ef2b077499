//! Waiting, always with a deadline.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    start: Instant,
    limit: Duration,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        let start = Instant::now();
        Self { start, limit }
    }

    pub fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.start.elapsed())
    }

    pub fn has_passed(&self) -> bool {
        self.remaining().is_zero()
    }
}

/// The outcome of one look at something awaited.
pub enum Attempt<T> {
    Ready(T),
    /// Worth another look. The reason is reported if time runs out.
    NotYet(anyhow::Error),
}

impl<T> From<Result<T>> for Attempt<T> {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(Self::NotYet, Self::Ready)
    }
}

/// Repeats `attempt`, less and less often, until it is ready, fails outright or `limit` is up.
pub fn until<T>(
    what: impl Display,
    limit: Duration,
    mut attempt: impl FnMut() -> Result<Attempt<T>>,
) -> Result<T> {
    const LONGEST_PAUSE: Duration = Duration::from_millis(500);

    let deadline = Deadline::after(limit);
    let mut pause = Duration::from_millis(10);
    loop {
        match attempt()? {
            Attempt::Ready(value) => return Ok(value),
            Attempt::NotYet(cause) if deadline.has_passed() => {
                return Err(cause.context(format!("gave up waiting for {what} after {limit:?}")));
            }
            Attempt::NotYet(_) => thread::sleep(pause.min(deadline.remaining())),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use anyhow::{anyhow, bail};

    use super::*;

    #[test]
    fn running_out_of_time_reports_the_cause() {
        let attempt = || Ok(Attempt::<()>::NotYet(anyhow!("refused")));
        let error = until("sshd", Duration::from_millis(20), attempt).unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "gave up waiting for sshd after 20ms: refused"
        );
    }

    #[test]
    fn a_hard_failure_ends_the_wait() {
        let error = until::<()>("sshd", Duration::MAX, || bail!("wrong key")).unwrap_err();
        assert_eq!(error.to_string(), "wrong key");
    }
}
