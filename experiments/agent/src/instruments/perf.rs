//! The kernel's counters of a process's events.

use std::fs;

use anyhow::{Context, Result};
use perf_event::Builder;
use rustix::process::{Resource, getrlimit, setrlimit};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Both,
    User,
    Kernel,
}

/// One event, in all of a process's threads.
pub struct Counter(Vec<perf_event::Counter>);

impl Counter {
    /// Follows the threads of process `pid`, and all that they start, if the machine has the event.
    pub fn start(mut event: Builder, mode: Mode, pid: u32) -> Result<Option<Self>> {
        // Each thread takes a descriptor.
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;

        event.enabled(true).inherit(true).exclude_hv(false);
        event.exclude_kernel(mode == Mode::User);
        event.exclude_user(mode == Mode::Kernel);
        let mut counters = Vec::new();
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let thread = thread?.file_name().to_string_lossy().parse()?;
            match event.observe_pid(thread).build() {
                Ok(counter) => counters.push(counter),
                Err(error) => match error.raw_os_error() {
                    Some(libc::ESRCH) => {}
                    Some(libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL) => return Ok(None),
                    _ => return Err(error).context("cannot open a counter"),
                },
            }
        }
        Ok(Some(Self(counters)))
    }

    /// Scaled up, if it had to share a counter. `None` if it never had one.
    pub fn read(&mut self) -> Result<Option<u64>> {
        let (mut count, mut enabled, mut counted) = (0, 0, 0);
        for counter in &mut self.0 {
            let reading = counter.read_full()?;
            count += u128::from(reading.count());
            enabled += reading.time_enabled().unwrap_or_default().as_nanos();
            counted += reading.time_running().unwrap_or_default().as_nanos();
        }
        let scaled = (count * enabled).checked_div(counted);
        Ok(scaled.map(u64::try_from).transpose()?)
    }
}
