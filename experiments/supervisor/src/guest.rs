//! A running guest. Whoever waits for its agent also watches the host, the time and the user.

use std::io::{self, BufReader, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use formats::job::Job;
use formats::message::{self, Reply, Request};
use formats::summary::{Blame, Clock};

use crate::clock::GuestClock;
use crate::host::probe::Facts;
use crate::journal;
use crate::monitor::Monitor;
use crate::plan::{Backing, Plan};
use crate::qemu::{Qemu, args};
use crate::report::{Report, Stopped};
use crate::signals::{Order, Orders};
use crate::store::Store;

const TICK: Duration = Duration::from_secs(1);

type Frame = (Reply, Vec<u8>);

/// The fields are dropped in order: the clock holds the VM open, and QEMU the store.
pub struct Guest<'a> {
    pub clock: Option<GuestClock>,
    pub qemu: Qemu,
    pub monitor: Monitor,
    socket: UnixStream,
    frames: Receiver<io::Result<Frame>>,
    orders: &'a Orders,
    time_limit: Option<Instant>,
    next_tick: Instant,
}

impl<'a> Guest<'a> {
    pub fn start(
        job: &Job,
        plan: &Plan,
        host: &Facts,
        orders: &'a Orders,
        report: &mut Report,
    ) -> Result<Self> {
        let store = match plan.backing {
            Backing::Store(config) => Some(Store::create(config)?),
            Backing::Stock | Backing::Roomy => None,
        };
        let mut inherited = store
            .as_ref()
            .map_or(Ok(Vec::new()), |store| store.windows(&plan.backends))?;
        let (socket, qemus_end) = UnixStream::pair()?;
        let files = args::Files {
            console: &report.dir.console(),
            agent: qemus_end.as_raw_fd(),
            windows: &Vec::from_iter(inherited.iter().map(OwnedFd::as_raw_fd)),
        };
        let command = args::command(&job.guest, plan, host, &files);
        report.summary.machine.qemu_command.clone_from(&command);
        inherited.push(qemus_end.into());

        let monitor = Monitor::new(store)?;
        let qemu = Qemu::start(&command, inherited, &report.dir.qemu_log())?;
        let now = Instant::now();
        // A counted host's seconds are not the user's, so there the runner keeps the time.
        let timeout = job.timeout.filter(|_| host.clock != Clock::Counted);
        Ok(Guest {
            clock: None,
            qemu,
            monitor,
            frames: read_frames(socket.try_clone()?),
            socket,
            orders,
            time_limit: timeout.and_then(|timeout| now.checked_add(timeout)),
            next_tick: now + TICK,
        })
    }

    pub fn send(&self, request: &Request) -> Result<()> {
        match message::send(&self.socket, request, &[]) {
            // The next `receive` finds out why.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to the guest"),
        }
    }

    pub fn receive(&mut self, limit: Duration, report: &mut Report) -> Result<Frame> {
        let start = Instant::now();
        loop {
            if Instant::now() >= self.next_tick {
                self.tick(report)?;
            }
            match self
                .frames
                .recv_timeout(self.next_tick.saturating_duration_since(Instant::now()))
            {
                Ok(Ok(frame)) => return Ok(frame),
                Ok(Err(error)) if !is_hang_up(&error) => {
                    return Err(error).context("cannot understand the guest");
                }
                Ok(Err(_)) | Err(RecvTimeoutError::Disconnected) => {
                    return Err(self.post_mortem(report));
                }
                Err(RecvTimeoutError::Timeout) => ensure!(
                    start.elapsed() < limit,
                    "the guest has said nothing for {} s; its console is in the .sim file",
                    limit.as_secs()
                ),
            }
        }
    }

    /// For gathering evidence: the next frame if one comes by `deadline`, whatever else is wrong.
    pub fn receive_by(&self, deadline: Instant) -> Option<Frame> {
        self.frames
            .recv_timeout(deadline.checked_duration_since(Instant::now())?)
            .ok()?
            .ok()
    }

    fn tick(&mut self, report: &mut Report) -> Result<()> {
        self.next_tick = Instant::now() + TICK;
        self.monitor.sample(self.qemu.pid(), report)?;
        self.qemu.check()?;
        let overdue = self.time_limit.is_some_and(|limit| Instant::now() >= limit);
        match self.orders.take().or(overdue.then_some(Order::TimeOut)) {
            None => Ok(()),
            Some(Order::KillWorkload) => self.send(&Request::Kill),
            Some(Order::Cancel) => Err(Stopped::Cancelled.into()),
            Some(Order::TimeOut) => Err(Stopped::TimedOut.into()),
        }
    }

    /// Why QEMU has gone.
    fn post_mortem(&mut self, report: &mut Report) -> anyhow::Error {
        if let Err(out_of_room) = self.monitor.sample(self.qemu.pid(), report) {
            return out_of_room;
        }
        let console = journal::read_log(&report.dir.console());
        if let Some(panic) = console.lines().find(|line| line.contains("Kernel panic")) {
            let message =
                format!("the guest crashed, and its console is in the .sim file: {panic}");
            return Blame::Workload.because(message).into();
        }
        let log = self.qemu.log();
        match (
            self.qemu.end(),
            log.lines().rfind(|line| !line.contains("warning:")),
        ) {
            (Err(error), _) => error,
            (Ok(_), Some(last_words)) => anyhow!("QEMU ended: {last_words}"),
            (Ok(status), None) if status.signal() == Some(libc::SIGKILL) => {
                anyhow!("QEMU was killed; the host's log in the .sim file shows if memory ran out")
            }
            (Ok(status), None) => anyhow!("QEMU ended with {status}; see the .sim file"),
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
    )
}

/// The channel is short, so a guest that writes faster than the disk is made to wait.
fn read_frames(socket: UnixStream) -> Receiver<io::Result<Frame>> {
    let (sender, receiver) = mpsc::sync_channel(4);
    thread::spawn(move || {
        let mut socket = BufReader::new(socket);
        loop {
            let frame = message::receive(&mut socket);
            let is_last = frame.is_err();
            if sender.send(frame).is_err() || is_last {
                return;
            }
        }
    });
    receiver
}
