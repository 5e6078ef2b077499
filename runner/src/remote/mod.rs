//! Running commands on a host and moving files to and from it, over SSH.

mod channel;
mod cmd;
mod connect;
mod endpoint;
mod host_key;
mod login;
mod proxy;
mod secret;
mod sudo;
mod tokens;
mod transfer;

use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::size::KIB;

pub use cmd::Cmd;
pub use connect::Unreachable;
pub use endpoint::{Endpoint, SshOptions, USUAL_USER};
pub use formats::summary::Clock;
pub use proxy::Proxy;

use crate::wait::{self, Attempt};

/// A logged-in connection. It runs one command at a time; [`Host::reconnect`] gives another.
pub struct Host {
    endpoint: Endpoint,
    session: ssh2::Session,
    socket: OwnedFd,
}

/// What a command that ran to its end left behind.
#[derive(Debug)]
pub struct Output {
    /// As the shell gives it: 128 + N after signal N.
    pub status: u8,
    pub stdout: String,
    /// Only the end, if there was a great deal.
    pub stderr: String,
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

    /// Opens a new connection to the same host, waiting up to `limit` for it to answer.
    pub fn reconnect(&self, limit: Duration) -> Result<Self> {
        wait::until(self.name(), limit, || Self::attempt(&self.endpoint))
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

    /// The host as the user named it.
    pub fn name(&self) -> &str {
        &self.endpoint.name
    }

    pub fn clock(&self) -> Clock {
        self.endpoint.clock
    }

    /// Runs `cmd`, which must succeed, and returns its stdout.
    pub fn run(&self, cmd: &Cmd) -> Result<String> {
        let mut stdout = Vec::new();
        self.pipe(cmd, &mut cmd.input(), &mut stdout)?;
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }

    /// Runs `cmd` and leaves its status for the caller to judge.
    pub fn output(&self, cmd: &Cmd) -> Result<Output> {
        let mut stdout = Vec::new();
        let exit = self.exchange(cmd, &mut cmd.input(), &mut stdout)?;
        Ok(Output {
            status: exit.status,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: exit.stderr,
        })
    }

    /// Runs a command that answers yes with status 0 and no with status 1, such as `test`.
    pub fn test(&self, cmd: &Cmd) -> Result<bool> {
        let exit = self.exchange(cmd, &mut cmd.input(), &mut io::sink())?;
        if exit.status != 1 {
            self.require_success(cmd, &exit)?;
        }
        Ok(exit.status == 0)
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
        let mut running = channel::Running::start(self, cmd, &mut input)?;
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
        self.require_success(cmd, &running.finish()?)?;
        if !pending.is_empty() {
            let _ = on_line(&String::from_utf8_lossy(&pending))?;
        }
        Ok(())
    }

    /// Runs `cmd`, which must succeed, between a local reader and a local writer.
    pub fn pipe(&self, cmd: &Cmd, stdin: &mut dyn Read, stdout: &mut dyn Write) -> Result<()> {
        self.require_success(cmd, &self.exchange(cmd, stdin, stdout)?)
    }

    /// Like [`Host::pipe`], but sends input as soon as there is any.
    pub fn converse(&self, cmd: &Cmd, input: impl AsFd, stdout: &mut dyn Write) -> Result<()> {
        let mut stdin = channel::WhenReady(input.as_fd());
        let mut running = channel::Running::start(self, cmd, &mut stdin)?;
        running.alarm = Some(input.as_fd());
        while let Some(chunk) = running.next_chunk()? {
            stdout.write_all(chunk)?;
        }
        self.require_success(cmd, &running.finish()?)
    }

    fn exchange(
        &self,
        cmd: &Cmd,
        stdin: &mut dyn Read,
        stdout: &mut dyn Write,
    ) -> Result<channel::Exit> {
        let mut running = channel::Running::start(self, cmd, stdin)?;
        while let Some(chunk) = running.next_chunk()? {
            stdout
                .write_all(chunk)
                .with_context(|| format!("cannot save the output of `{cmd}`"))?;
        }
        running.finish()
    }

    fn require_success(&self, cmd: &Cmd, exit: &channel::Exit) -> Result<()> {
        ensure!(
            exit.status == 0,
            "`{cmd}` failed on {} with status {}: {}",
            self.name(),
            exit.status,
            exit.stderr.trim()
        );
        Ok(())
    }
}
