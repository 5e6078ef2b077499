//! One running command. Its three streams share a window, so all are served without blocking.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use ssh2::BlockDirections;

use super::cmd::{START_MARK, STATUS_MARK, Sudo};
use super::{Cmd, Host, Output, Shell, Unreachable};
use crate::wait::Deadline;

const CHUNK_BYTES: usize = 256 << 10;
const STDERR_KEPT_BYTES: usize = 16 << 10;
/// A host that answers no keepalive for this long is gone. One deep in swap can take a while.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 250_000_000,
};

pub struct Running<'a> {
    host: &'a Host,
    cmd: &'a Cmd,
    channel: ssh2::Channel,
    deadline: Deadline,
    last_heard: Instant,
    /// `None` while another try may need it, and once the command has been told that it has ended.
    stdin: Option<&'a mut dyn Read>,
    /// Becomes readable when `stdin` has more, if that can be waited for.
    pub alarm: Option<BorrowedFd<'a>>,
    unsent: Vec<u8>,
    has_started: bool,
    buffer: Vec<u8>,
    stderr: Vec<u8>,
}

impl<'a> Running<'a> {
    pub fn start(host: &'a Host, cmd: &'a Cmd, stdin: &'a mut dyn Read) -> Result<Self> {
        // Asking sudo first would cost as much as most commands do.
        if cmd.sudo && !host.has_tried_sudo() {
            let mut trial = Self::launch(host, cmd, Sudo::Untried)?;
            if trial.next_chunk()?.is_some() {
                host.note_that_sudo_is_free()?;
                return Ok(trial.reading(stdin));
            }
        }
        let password = cmd
            .sudo
            .then(|| host.sudo_password())
            .transpose()?
            .flatten();
        let sudo = password.as_deref().map_or(Sudo::NoPassword, Sudo::Password);
        Ok(Self::launch(host, cmd, sudo)?.reading(stdin))
    }

    fn reading(mut self, stdin: &'a mut dyn Read) -> Self {
        self.stdin = Some(stdin);
        self
    }

    fn launch(host: &'a Host, cmd: &'a Cmd, sudo: Sudo) -> Result<Self> {
        let (line, script) = cmd.launch(sudo)?;
        let patience = cmd.deadline.min(SILENCE_LIMIT).as_millis().max(1);
        host.session.set_timeout(patience.try_into()?);
        host.session.set_blocking(true);
        let channel = (host.session.channel_session())
            .and_then(|mut channel| channel.exec(&line).map(|()| channel))
            .with_context(|| link_lost(host, cmd))?;
        host.session.set_blocking(false);
        Ok(Self {
            host,
            cmd,
            channel,
            deadline: Deadline::after(cmd.deadline),
            last_heard: Instant::now(),
            stdin: None,
            alarm: None,
            unsent: script.into(),
            has_started: false,
            buffer: vec![0; CHUNK_BYTES],
            stderr: Vec::new(),
        })
    }

    /// The next piece of stdout, or `None` when the command has ended. The first piece is empty.
    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>> {
        loop {
            ensure!(
                !self.deadline.has_passed(),
                "`{}` did not finish on {} within {:?}",
                self.cmd,
                self.host.name(),
                self.cmd.deadline
            );
            let moved = self.feed_stdin()? | self.drain_stderr()?;
            // What precedes the mark is from the user's profile, and what follows must be left.
            let room = if self.has_started { CHUNK_BYTES } else { 1 };
            let read = self.channel.read(&mut self.buffer[..room]);
            match self.unless_blocked(read)?.unwrap_or(0) {
                0 if self.channel.eof() => return Ok(None),
                0 if !moved && self.channel.read_window().available == 0 => self.sleep()?,
                0 => self.last_heard = Instant::now(),
                length => {
                    self.last_heard = Instant::now();
                    if self.has_started {
                        return Ok(Some(&self.buffer[..length]));
                    }
                    if self.buffer[0] == START_MARK {
                        self.has_started = true;
                        return Ok(Some(&[]));
                    }
                }
            }
        }
    }

    /// The output has no stdout, since [`Running::next_chunk`] has given all of that.
    pub fn finish(mut self) -> Result<Output> {
        while self.drain_stderr()? {}
        let stderr = String::from_utf8_lossy(&self.stderr);
        let output = stderr.rsplit_once(STATUS_MARK).and_then(|(before, after)| {
            let (status, after) = after.split_once('\n')?;
            Some(Output {
                status: status.parse().ok()?,
                stdout: String::new(),
                stderr: [before, after].concat(),
            })
        });
        output.with_context(|| {
            let (cmd, host) = (self.cmd, self.host.name());
            format!("`{cmd}` was cut short on {host}: {}", stderr.trim())
        })
    }

    /// Copies stdout until the command ends.
    pub fn finish_into(mut self, stdout: &mut dyn Write) -> Result<Output> {
        let cmd = self.cmd;
        while let Some(chunk) = self.next_chunk()? {
            let written = stdout.write_all(chunk);
            written.with_context(|| format!("cannot save the output of `{cmd}`"))?;
        }
        self.finish()
    }

    fn feed_stdin(&mut self) -> Result<bool> {
        if self.unsent.is_empty() {
            let Some(stdin) = &mut self.stdin else {
                return Ok(false);
            };
            match stdin.take(CHUNK_BYTES as u64).read_to_end(&mut self.unsent) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    return Err(error).context(format!("cannot read the input of `{}`", self.cmd));
                }
                Err(_) if self.unsent.is_empty() => return Ok(false),
                _ => {}
            }
        }
        let sent = match self.unsent.as_slice() {
            [] => self.channel.send_eof().map(|()| 0).map_err(io::Error::from),
            unsent => self.channel.write(unsent),
        };
        // A command may end without reading its input; its status then tells the story.
        if self.channel.eof() {
            self.stdin = None;
            self.unsent.clear();
            return Ok(false);
        }
        let Some(length) = self.unless_blocked(sent)? else {
            return Ok(false);
        };
        if self.unsent.is_empty() {
            self.stdin = None;
        }
        self.unsent.drain(..length);
        Ok(length > 0)
    }

    fn drain_stderr(&mut self) -> Result<bool> {
        let read = self.channel.stderr().read(&mut self.buffer);
        let length = self.unless_blocked(read)?.unwrap_or(0);
        self.stderr.extend_from_slice(&self.buffer[..length]);
        let excess = self.stderr.len().saturating_sub(STDERR_KEPT_BYTES);
        self.stderr.drain(..excess);
        Ok(length > 0)
    }

    /// Sleeps until the socket can move, or briefly.
    fn sleep(&mut self) -> Result<()> {
        let mut events = PollFlags::IN;
        match self.host.session.block_directions() {
            BlockDirections::Outbound | BlockDirections::Both => events |= PollFlags::OUT,
            // Only between packets: libssh2 cannot start one while another is half sent.
            _ => {
                let sent = self.host.session.keepalive_send();
                self.unless_blocked(sent.map_err(io::Error::from))?;
            }
        }
        let mut sockets = vec![PollFd::new(&self.host.socket, events)];
        if self.stdin.is_some() && self.unsent.is_empty() {
            sockets.extend(self.alarm.as_ref().map(|fd| PollFd::new(fd, PollFlags::IN)));
        }
        if rustix::io::retry_on_intr(|| poll(&mut sockets, Some(&POLL_INTERVAL)))? > 0 {
            self.last_heard = Instant::now();
        }
        ensure!(
            self.last_heard.elapsed() < SILENCE_LIMIT,
            link_lost(self.host, self.cmd)
        );
        Ok(())
    }

    fn unless_blocked<T>(&self, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            result => (result.map(Some)).with_context(|| link_lost(self.host, self.cmd)),
        }
    }
}

/// Reads what there is, and gives `WouldBlock` in place of waiting.
pub struct WhenReady<'a>(pub BorrowedFd<'a>);

impl Read for WhenReady<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut input = [PollFd::new(&self.0, PollFlags::IN)];
        match poll(&mut input, Some(&Timespec::default()))? {
            0 => Err(ErrorKind::WouldBlock.into()),
            _ => Ok(rustix::io::read(self.0, buffer)?),
        }
    }
}

fn link_lost(host: &Host, cmd: &Cmd) -> Unreachable {
    Unreachable(format!("lost the link to {} during `{cmd}`", host.name()))
}
