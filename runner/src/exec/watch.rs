//! Following a run to its end, over as many connections as that takes.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::Size;
use formats::event::{Event, Phase, RunStatus};
use formats::job::Job;
use formats::summary::{Clock, Summary};

use super::interrupt::Interrupt;
use super::link;
use super::progress::Display;
use super::side_channels::SideChannels;
use super::supervisor::{self, Stop};
use crate::remote::{Host, Unreachable};
use crate::ui;
use crate::wait::Deadline;

pub struct Watch<'a> {
    pub stem: &'a str,
    pub side_channels: SideChannels,
    /// A phase that was under way before we came.
    joined: Option<Phase>,
    display: Display,
    interrupt: Interrupt,
    deadline: Option<Deadline>,
    events_seen: usize,
    stopping: Option<Stop>,
}

impl<'a> Watch<'a> {
    fn new(stem: &'a str, guest: Option<Size>, interrupt: Interrupt) -> Self {
        Self {
            stem,
            side_channels: SideChannels::default(),
            joined: None,
            display: Display::new(guest),
            interrupt,
            deadline: None,
            events_seen: 0,
            stopping: None,
        }
    }

    pub fn from_start(job: &'a Job, host: &Host, interrupt: Interrupt) -> Self {
        let guest = job.guest.as_ref().map(|guest| guest.size);
        let mut watch = Self::new(&job.stem, guest, interrupt);
        watch.side_channels.has_input = true;
        watch.within(job.timeout, host)
    }

    /// Keeps the run's time limit for a counted host, which cannot tell real time.
    pub fn within(mut self, timeout: Option<Duration>, host: &Host) -> Self {
        let timeout = timeout.filter(|_| host.clock() == Clock::Counted);
        self.deadline = timeout.map(Deadline::after);
        self
    }

    /// Goes on from where `run` has come to, without replaying its past.
    pub fn resuming(run: &'a RunStatus, interrupt: Interrupt) -> Self {
        let mut watch = Self::new(&run.stem, run.guest, interrupt);
        watch.events_seen = run.events;
        watch.joined = run.phase.filter(|_| run.supervised);
        if let Some(phase) = watch.joined {
            watch.display.show(&Event::Phase(phase));
        }
        watch
    }

    pub fn until_end(&mut self, host: &mut Host) -> Result<Summary> {
        if let Some(phase) = self.joined {
            self.side_channels.notice(phase, host, self.stem);
        }
        loop {
            match self.follow(host) {
                Ok(Some(summary)) => return Ok(summary),
                Ok(None) => {}
                Err(error) if error.is::<Unreachable>() => {
                    ui::warn(format_args!("{error}; the run goes on there. Reconnecting"));
                }
                Err(error) => return Err(error),
            }
            *host = link::reopen(host.endpoint())?;
        }
    }

    /// Follows until the run ends, or until it turns out that it should be stopped.
    fn follow(&mut self, host: &Host) -> Result<Option<Summary>> {
        let stopping_before = self.stopping;
        if let Some(stop) = stopping_before {
            supervisor::stop(host, self.stem, stop)?;
        }
        let mut summary = None;
        supervisor::follow(host, self.stem, self.events_seen, |event| {
            self.events_seen += usize::from(event != Event::Heartbeat);
            self.display.show(&event);
            if let Event::Phase(phase) = event {
                self.side_channels.notice(phase, host, self.stem);
            }
            if let Event::End(last) = event {
                summary = Some(*last);
            } else if self.stopping.is_none() {
                self.stopping = self.reason_to_stop();
                if self.stopping.is_some() {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        })?;
        let broke_off = stopping_before.is_none() && self.stopping.is_some();
        ensure!(
            summary.is_some() || broke_off,
            "the run's events ended before it did"
        );
        Ok(summary)
    }

    fn reason_to_stop(&self) -> Option<Stop> {
        if self.interrupt.has_come() {
            ui::note("Cancelling the run and fetching what it has so far");
            return Some(Stop::Cancel);
        }
        if self.side_channels.has_lost_its_reader() {
            return Some(Stop::Cancel);
        }
        self.deadline
            .filter(Deadline::has_passed)
            .map(|_| Stop::TimeOut)
    }
}
