//! Running commands on a host and moving files to and from it, over SSH.

mod channel;
mod cmd;
mod connect;
mod endpoint;
mod host_key;
mod login;
mod proxy;
mod secret;
pub mod shell;
mod sudo;
mod tokens;
mod transfer;

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use formats::size::KIB;

pub use cmd::Cmd;
pub use connect::Unreachable;
pub use endpoint::{Endpoint, SshOptions, USUAL_USER};
pub use formats::summary::Clock;
pub use proxy::Proxy;
pub use shell::{Output, Shell};

use crate::wait::Attempt;
use channel::Running;

/// A logged-in connection. It runs one command at a time.
pub struct Host {
    endpoint: Endpoint,
    session: ssh2::Session,
    socket: OwnedFd,
}

impl Shell for Host {
    fn name(&self) -> &str {
        &self.endpoint.name
    }

    fn output(&self, cmd: &Cmd) -> Result<Output> {
        let mut stdout = Vec::new();
        let mut output = Running::start(self, cmd, &mut cmd.input())?.finish_into(&mut stdout)?;
        output.stdout = String::from_utf8_lossy(&stdout).into_owned();
        Ok(output)
    }

    fn write_as_root(&self, path: &str, contents: &[u8], mode: u32) -> Result<()> {
        let receive = transfer::receive(path, mode, contents.len() as u64).sudo();
        self.send(&receive, contents, path)
    }
}

impl Host {
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let (session, socket) = connect::log_in(&endpoint)?;
        Ok(Self {
            endpoint,
            session,
            socket,
        })
    }

    /// This connection if it still works, or else a new one.
    pub fn refreshed(self) -> Result<Self> {
        match self.run(&Cmd::new("true").deadline(Duration::from_secs(15))) {
            Ok(_) => Ok(self),
            Err(_) => Self::connect(self.endpoint),
        }
    }

    /// Connects, telling a host that may yet come up from one that turned us away.
    pub fn attempt(endpoint: &Endpoint) -> Result<Attempt<Self>> {
        match Self::connect(endpoint.clone()) {
            Err(error) if error.is::<Unreachable>() => Ok(Attempt::NotYet(error)),
            result => result.map(Attempt::Ready),
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn clock(&self) -> Clock {
        self.endpoint.clock
    }

    pub fn memory_bytes(&self) -> Result<u64> {
        let total = Cmd::new("sed").args(["-n", r"s/^MemTotal: *\(.*\) kB/\1/p", "/proc/meminfo"]);
        let kib = self.run(&total)?.trim().parse::<u64>();
        Ok(kib.context("cannot read the host's memory size")? * KIB)
    }

    /// Hands each line of stdout to `on_line` as it arrives, until `cmd` succeeds or `on_line`
    /// has seen enough.
    pub fn stream(
        &self,
        cmd: &Cmd,
        mut on_line: impl FnMut(&str) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut input = cmd.input();
        let mut running = Running::start(self, cmd, &mut input)?;
        let mut pending = Vec::new();
        while let Some(chunk) = running.next_chunk()? {
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                pending.extend_from_slice(piece);
                if let Some(line) = pending.strip_suffix(b"\n") {
                    if on_line(&String::from_utf8_lossy(line))?.is_break() {
                        return Ok(());
                    }
                    pending.clear();
                }
            }
        }
        running.finish()?.require_success(self.name(), cmd)?;
        if !pending.is_empty() {
            let _ = on_line(&String::from_utf8_lossy(&pending))?;
        }
        Ok(())
    }

    /// Runs `cmd`, which must succeed, between a local reader and a local writer.
    pub fn pipe(&self, cmd: &Cmd, stdin: &mut dyn Read, stdout: &mut dyn Write) -> Result<()> {
        let output = Running::start(self, cmd, stdin)?.finish_into(stdout)?;
        output.require_success(self.name(), cmd)
    }

    /// Like [`Host::pipe`], but sends input as soon as there is any.
    pub fn converse(&self, cmd: &Cmd, input: impl AsFd, stdout: &mut dyn Write) -> Result<()> {
        let mut stdin = channel::WhenReady(input.as_fd());
        let mut running = Running::start(self, cmd, &mut stdin)?;
        running.alarm = Some(input.as_fd());
        (running.finish_into(stdout)?).require_success(self.name(), cmd)
    }
}
