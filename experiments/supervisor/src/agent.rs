//! The link to the agent. Whoever waits for it also watches the host, the time and the user.

use std::io::{self, BufReader, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use formats::channel::{Channels, Packet};
use formats::job::Job;
use formats::message::{self, Reply, Request};
use formats::paths::{self, AGENT, GUEST_DISK};
use formats::program::WORK_DIR;
use formats::summary::Clock;

use crate::guest::Guest;
use crate::host::build::KernelBuild;
use crate::host::confined::Confined;
use crate::host::lock::RUNTIME_DIR;
use crate::host::probe::Facts;
use crate::plan::Plan;
use crate::report::{Report, Stopped};
use crate::signals::{Order, Orders, Terminated};
use crate::visitors::Visitors;

const TICK: Duration = Duration::from_secs(1);
pub const PING_INTERVAL: Duration = Duration::from_secs(10);
/// On the host, workloads still use the programs on the guest's disk, so that the two compare.
/// They work in the run's uploads, which are on a disk and go when it ends.
const ON_HOST: &str = r#"
    mount -n -o loop,ro "$2" "$3"
    mount -n -t tmpfs tmp "$3/tmp"
    mkdir -p "$4"
    mount -n --bind "$4" "$3$5"
    exec "$1" host "$3"
"#;

/// The guest has stopped making sense, which the user's kernel or command may have caused.
#[derive(Debug, thiserror::Error)]
pub enum Unresponsive {
    #[error("the agent has said nothing for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("cannot understand the agent: {0}")]
    Garbled(String),
    #[error("KVM stopped the guest: {0}")]
    Stopped(String),
}

type Frame = (Reply, Vec<u8>);

/// The sending half of the link, which threads share without mixing their frames.
#[derive(Clone)]
struct Socket(Arc<Mutex<UnixStream>>);

impl Socket {
    fn send(&self, request: &Request, payload: &[u8]) -> io::Result<()> {
        message::send(
            &*self.0.lock().expect("sending does not panic"),
            request,
            payload,
        )
    }
}

/// Where the agent runs.
enum Place {
    Guest(Box<Guest>),
    Host(Confined),
}

pub struct Agent<'a> {
    pub host_build: Option<KernelBuild>,
    pub visitors: Visitors,
    place: Place,
    socket: Socket,
    channels: Channels,
    /// The guest is to be kept, so QEMU stays when it has ended.
    is_kept: bool,
    has_shut_down: bool,
    frames: Receiver<io::Result<Frame>>,
    orders: &'a Orders,
    time_limit: Option<Instant>,
    next_tick: Instant,
}

impl<'a> Agent<'a> {
    pub fn start(
        job: &Job,
        plan: &Plan,
        host: &Facts,
        orders: &'a Orders,
        visitors: UnixListener,
        report: &mut Report,
    ) -> Result<Self> {
        let (place, socket) = match &plan.guest {
            Some(guest) => {
                let (guest, socket) = Guest::start(guest, host, plan.boot_limit, report)?;
                (Place::Guest(guest.into()), socket)
            }
            None => {
                let (socket, port) = UnixStream::pair()?;
                let (uploads, log) = (paths::uploads(&job.stem), report.dir.agent_log());
                let args = [AGENT, GUEST_DISK, RUNTIME_DIR, &uploads, WORK_DIR];
                let agent = Confined::start(ON_HOST, &args, OwnedFd::from(port).into(), &log)?;
                (Place::Host(agent), socket)
            }
        };
        let now = Instant::now();
        // A counted host's seconds are not the user's, so there the runner keeps the time.
        let timeout = job.timeout.filter(|_| host.clock != Clock::Counted);
        socket.set_write_timeout(Some(plan.hang_limit))?;
        let frames = read_frames(socket.try_clone()?);
        let socket = Socket(Arc::new(Mutex::new(socket)));
        let link = socket.clone();
        let channels =
            Channels::new(move |packet, bytes| link.send(&Request::Channel(packet), bytes));
        Ok(Agent {
            host_build: None,
            visitors: Visitors::new(visitors, channels.clone()),
            place,
            frames,
            socket,
            channels,
            is_kept: plan
                .guest
                .as_ref()
                .is_some_and(|guest| guest.vm.keep.is_some()),
            has_shut_down: false,
            orders,
            time_limit: timeout.and_then(|timeout| now.checked_add(timeout)),
            next_tick: now + TICK,
        })
    }

    pub fn guest(&mut self) -> Option<&mut Guest> {
        match &mut self.place {
            Place::Guest(guest) => Some(guest),
            Place::Host(_) => None,
        }
    }

    pub fn send(&self, request: &Request) -> Result<()> {
        match self.socket.send(request, &[]) {
            // The next `receive` finds out why.
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) if error.kind() == ErrorKind::BrokenPipe || is_hang_up(&error) => Ok(()),
            result => result.context("cannot write to the agent"),
        }
    }

    /// For when silence is normal. It fails only if the guest does not answer a ping in `limit`.
    pub fn receive_unless_hung(&mut self, limit: Duration, report: &mut Report) -> Result<Frame> {
        loop {
            let frame = match self.receive(PING_INTERVAL, report) {
                Err(error) if matches!(error.downcast_ref(), Some(Unresponsive::Silent(_))) => {
                    self.send(&Request::Ping)?;
                    self.receive(limit, report)
                }
                heard => heard,
            }?;
            if frame.0 != Reply::Pong {
                return Ok(frame);
            }
        }
    }

    /// Replaces the run's time limit, for what has to be done once the run has failed.
    pub fn allow(&mut self, time: Duration) {
        self.time_limit = Instant::now().checked_add(time);
    }

    pub fn receive(&mut self, limit: Duration, report: &mut Report) -> Result<Frame> {
        let start = Instant::now();
        loop {
            if Instant::now() >= self.next_tick {
                self.tick(report)?;
            }
            match self.next_frame(self.next_tick) {
                Ok(Ok(frame)) => return Ok(frame),
                Ok(Err(error)) if !is_hang_up(&error) => {
                    return Err(Unresponsive::Garbled(error.to_string()).into());
                }
                Ok(Err(_)) | Err(RecvTimeoutError::Disconnected) => {
                    return Err(match &mut self.place {
                        Place::Guest(guest) => guest.post_mortem(report),
                        Place::Host(agent) => anyhow!("the agent ended: {}", agent.last_words()),
                    });
                }
                Err(RecvTimeoutError::Timeout) => {
                    ensure!(start.elapsed() < limit, Unresponsive::Silent(limit));
                }
            }
        }
    }

    /// For gathering evidence: the next frame if one comes by `deadline`, whatever else is wrong.
    pub fn receive_by(&mut self, deadline: Instant) -> Option<Frame> {
        if self.has_shut_down {
            return None;
        }
        self.next_frame(deadline).ok()?.ok()
    }

    /// Serves visitors for a moment, in a guest whose run has ended. Returns whether it has spoken.
    pub fn linger(&mut self) -> Result<bool> {
        let frame = self.next_frame(Instant::now() + TICK / 4).ok();
        Ok(frame.transpose()?.is_some())
    }

    /// Serves the channels until a frame of any other kind comes.
    fn next_frame(&mut self, deadline: Instant) -> Result<io::Result<Frame>, RecvTimeoutError> {
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            match self.frames.recv_timeout(left)? {
                Ok((Reply::Channel(packet), payload)) => self.serve_channel(packet, payload),
                frame => return Ok(frame),
            }
        }
        Err(RecvTimeoutError::Timeout)
    }

    fn serve_channel(&mut self, packet: Packet, payload: Vec<u8>) {
        if let Ok(Some(request)) = self.channels.receive(packet, payload)
            && let Some(guest) = self.guest()
        {
            let answer = guest.plug_dimm().map_err(|error| format!("{error:#}"));
            // Whoever asked may have gone.
            let _ = message::send(request, &answer, &[]);
        }
    }

    /// Lets a moment pass when there is nothing to hear.
    pub fn idle(&mut self, report: &mut Report) -> Result<()> {
        thread::sleep(self.next_tick.saturating_duration_since(Instant::now()));
        self.tick(report)
    }

    fn tick(&mut self, report: &mut Report) -> Result<()> {
        self.next_tick = Instant::now() + TICK;
        if let Place::Guest(guest) = &mut self.place {
            guest.sample(report)?;
            if self.is_kept && guest.qmp.has_shut_down().unwrap_or(true) {
                self.has_shut_down = true;
                return Err(guest.post_mortem(report));
            }
            if let Some(line) = guest.qemu.fatal_message() {
                return Err(Unresponsive::Stopped(line).into());
            }
        }
        self.host_build
            .as_mut()
            .map_or(Ok(()), KernelBuild::check)?;
        let overdue = self.time_limit.is_some_and(|limit| Instant::now() >= limit);
        match self.orders.take().or(overdue.then_some(Order::TimeOut)) {
            None => Ok(()),
            Some(Order::KillWorkload) => self.send(&Request::Kill),
            Some(Order::Cancel) => Err(Stopped::Cancelled.into()),
            Some(Order::TimeOut) => Err(Stopped::TimedOut.into()),
            Some(Order::Terminate) => Err(Terminated.into()),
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
