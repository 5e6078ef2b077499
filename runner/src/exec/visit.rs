//! Going into a guest that is running or kept: with a further command, or with a debugger.

use std::io::{self, PipeReader, Read, Write};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use formats::event::RunStatus;
use formats::message;
use formats::program::{GUEST_BYTES, Input, Program, Shown};

use super::input::{Keyboard, RawMode};
use super::{debugger, link, supervisor};
use crate::error::{self, usage};
use crate::remote::Host;
use crate::target::Target;
use crate::ui;

const POLL_INTERVAL: Duration = Duration::from_secs(3);

/// A line to a guest of the user's that has not ended. One command on the host both finds the
/// guest and goes into it, since starting one is most of the cost.
pub struct Visit {
    run: RunStatus,
    keyboard: Keyboard,
    replies: PipeReader,
    link: JoinHandle<Result<()>>,
}

impl Visit {
    /// To the guest of the run `name`, or with an empty name, of the host's latest run.
    pub fn open(host: Host, name: &str) -> Result<Option<Self>> {
        let (keyboard, frames) = Keyboard::new()?;
        let (replies, mut to_replies) = io::pipe()?;
        let visit = supervisor::visit(name);
        let link = thread::spawn(move || host.converse(&visit, &frames, &mut to_replies));
        match next_report(&replies) {
            Ok(run) => Ok(run.map(|run| Self {
                run,
                keyboard,
                replies,
                link,
            })),
            Err(error) => Err(explain(error, link)),
        }
    }

    pub fn require(target: &Target, name: &str) -> Result<Self> {
        Self::open(supervisor::connect_to(target)?, name)?.ok_or_else(|| no_guest(target, name))
    }

    pub fn stem(&self) -> &str {
        &self.run.stem
    }

    /// Fails with the program's status, unless that is zero.
    pub fn exec(mut self, program: &Program) -> Result<()> {
        // Once the terminal is raw, Ctrl-C can no longer end a wait.
        if !self.run.admits_visitors() {
            let step = ui::Step::start("Waiting for the guest");
            while !self.run.admits_visitors() {
                self.run = match next_report(&self.replies) {
                    Ok(Some(run)) => run,
                    Ok(None) => {
                        return Err(error::workload(
                            "the guest ended before it could take a command",
                        ));
                    }
                    Err(error) => return Err(explain(error, self.link)),
                };
            }
            step.finish();
        }
        if self.run.is_paused() {
            return Err(usage(
                "the guest has crashed or hung, and is paused; `runner gdb` can look into it",
            ));
        }
        let mut sized = program.clone();
        let size = self.run.guest.map(|size| size.bytes().to_string());
        sized
            .env
            .extend(size.map(|size| (GUEST_BYTES.into(), size)));
        let _raw = (program.input == Input::Terminal)
            .then(RawMode::enter)
            .transpose()?;
        // The program's description may be more than a pipe holds.
        let keyboard = self.keyboard.clone();
        thread::spawn(move || {
            keyboard
                .send(&sized, &[])
                .and_then(|()| keyboard.start(sized.input))
        });
        match print(&self.replies) {
            Ok(0) => Ok(()),
            Ok(status) => Err(error::with_status(
                status,
                format_args!("{} ended with status {status}", program.words[0]),
            )),
            Err(error) => Err(explain(error, self.link)),
        }
    }
}

fn next_report(replies: &PipeReader) -> io::Result<Option<RunStatus>> {
    message::receive(replies).map(|(run, _)| run)
}

/// Replies that stop short may be the link's fault, or else are the guest's.
fn explain(error: io::Error, link: JoinHandle<Result<()>>) -> anyhow::Error {
    if error.kind() != io::ErrorKind::UnexpectedEof {
        return error.into();
    }
    let link = link.join().expect("the link does not panic");
    link.err()
        .unwrap_or_else(|| error::workload("the guest ended or crashed before the command did"))
}

fn no_guest(target: &Target, name: &str) -> anyhow::Error {
    let which = if name.is_empty() {
        "of yours".into()
    } else {
        format!("of your run {name}")
    };
    usage(format_args!(
        "{} has no guest {which} that is running; `runner run {target} --keep` leaves one",
        target.host
    ))
}

/// Serves a debugger for as long as the guest of the run `name` lasts.
pub fn debug(target: &Target, name: &str, port: u16) -> Result<()> {
    let mut host = supervisor::connect_to(target)?;
    let run = supervisor::live_guest(&host, name)?.ok_or_else(|| no_guest(target, name))?;
    debugger::serve(port, host.endpoint().clone())?;
    while link::persist(&mut host, |host| supervisor::live_guest(host, &run.stem))?.is_some() {
        thread::sleep(POLL_INTERVAL);
    }
    ui::note("The guest has ended");
    Ok(())
}

/// Returns the program's status.
fn print(mut replies: impl Read) -> io::Result<u8> {
    loop {
        match message::receive(&mut replies)? {
            (Shown::Out, bytes) => io::stdout().write_all(&bytes).and(io::stdout().flush())?,
            (Shown::Err, bytes) => io::stderr().write_all(&bytes)?,
            (Shown::Exit(status), _) => return Ok(status),
        }
    }
}
