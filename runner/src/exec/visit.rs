//! Going into a guest that is running or kept: with a further command, or with a debugger.

use std::io::{self, Read, Write};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use formats::event::{Phase, RunStatus};
use formats::message;
use formats::program::{GUEST_BYTES, Input, Program, Shown};
use formats::summary::Kept;

use super::input::{Keyboard, RawMode};
use super::{debugger, link, supervisor};
use crate::error::{self, usage};
use crate::remote::Host;
use crate::target::Target;
use crate::ui;

const POLL_INTERVAL: Duration = Duration::from_secs(3);

/// A guest of the user's that has not ended.
pub struct LiveGuest {
    host: Host,
    run: RunStatus,
}

impl LiveGuest {
    /// That of the run `name`, or with an empty name, of the host's latest run.
    pub fn find(host: Host, name: &str) -> Result<Option<Self>> {
        Ok(supervisor::live_guest(&host, name)?.map(|run| Self { host, run }))
    }

    pub fn require(target: &Target, name: &str) -> Result<Self> {
        Self::find(supervisor::connect_to(target)?, name)?.ok_or_else(|| {
            let which = if name.is_empty() {
                "of yours".into()
            } else {
                format!("of your run {name}")
            };
            usage(format_args!(
                "{} has no guest {which} that is running; `runner run {target} --keep` leaves one",
                target.host
            ))
        })
    }

    pub fn stem(&self) -> &str {
        &self.run.stem
    }

    /// Fails with the program's status, unless that is zero.
    pub fn exec(mut self, program: &Program) -> Result<()> {
        // Once the terminal is raw, Ctrl-C can no longer end a wait.
        if !self.admits_visitors() {
            ui::step("Waiting for the guest", |_| self.await_admission())?;
        }
        if self
            .run
            .kept
            .is_some_and(|lease| lease.state == Kept::Paused)
        {
            return Err(usage(
                "the guest has crashed or hung, and is paused; `runner gdb` can look into it",
            ));
        }
        let mut program = program.clone();
        program.env.extend(
            self.run
                .guest
                .map(|size| (GUEST_BYTES.into(), size.bytes().to_string())),
        );
        let _raw = (program.input == Input::Terminal)
            .then(RawMode::enter)
            .transpose()?;
        let (keyboard, frames) = Keyboard::new()?;
        let (replies, mut to_replies) = io::pipe()?;
        let (link, status) = thread::scope(|scope| {
            let printer = scope.spawn(|| print(replies));
            // The program's description may be more than a pipe holds.
            scope.spawn(|| {
                keyboard
                    .send(&program, &[])
                    .and_then(|()| keyboard.start(program.input))
            });
            let link = self
                .host
                .converse(&supervisor::connect("exec"), &frames, &mut to_replies);
            drop((frames, to_replies));
            (link, printer.join().expect("printing does not panic"))
        });
        match status {
            Ok(0) => Ok(()),
            Ok(status) => Err(error::with_status(
                status,
                format_args!("{} ended with status {status}", program.words[0]),
            )),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => link.and(Err(
                error::workload("the guest ended or crashed before the command did"),
            )),
            Err(error) => Err(error.into()),
        }
    }

    fn admits_visitors(&self) -> bool {
        use Phase::{PipedProgram, Program, Terminal, Workload};
        self.run.kept.is_some()
            || matches!(
                self.run.phase,
                Some(Workload | Program | PipedProgram | Terminal)
            )
    }

    /// The run's own limits bound this wait.
    fn await_admission(&mut self) -> Result<()> {
        while !self.admits_visitors() {
            thread::sleep(POLL_INTERVAL);
            let run = supervisor::live_guest(&self.host, &self.run.stem)?;
            self.run = run
                .ok_or_else(|| error::workload("the guest ended before it could take a command"))?;
        }
        Ok(())
    }

    /// Serves a debugger for as long as the guest lasts.
    pub fn debug(mut self, port: u16) -> Result<()> {
        debugger::serve(port, self.host.endpoint().clone())?;
        let stem = &self.run.stem;
        while link::persist(&mut self.host, |host| supervisor::live_guest(host, stem))?.is_some() {
            thread::sleep(POLL_INTERVAL);
        }
        ui::note("The guest has ended");
        Ok(())
    }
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
