//! What goes on beside the watching of a user's own program: its output, its terminal, a debugger.
//! Each has a connection of its own, so that none holds up the run's events.

use std::fs;
use std::path::Path;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use formats::event::Phase;
use formats::program::COLLECTED;

use super::{debugger, input, output};
use crate::remote::Host;
use crate::ui;
use crate::workstation::tool::{Tool, command};

#[derive(Default)]
pub struct SideChannels {
    /// Leaves the program's output in its files alone.
    pub silent: bool,
    /// Our input is the program's. It is not if we have only attached to another runner's run.
    pub has_input: bool,
    thread: Option<JoinHandle<Result<bool>>>,
}

impl SideChannels {
    pub fn notice(&mut self, phase: Phase, host: &Host, stem: &str) {
        let (endpoint, stem) = (host.endpoint().clone(), stem.to_owned());
        match phase {
            Phase::Debugger(port) => {
                if let Err(error) = debugger::serve(port, endpoint) {
                    ui::warn(format_args!("{error:#}"));
                }
            }
            Phase::Program | Phase::PipedProgram if !self.silent => {
                if phase == Phase::PipedProgram && self.has_input {
                    let endpoint = endpoint.clone();
                    // If this fails, so does the run, which says why.
                    thread::spawn(move || input::pass_on(&endpoint));
                }
                self.thread = Some(thread::spawn(move || output::echo(&endpoint, &stem)));
            }
            Phase::Terminal if !self.silent => {
                self.thread = Some(thread::spawn(move || {
                    input::lend_terminal(&endpoint).map(|()| false)
                }));
            }
            _ => {}
        }
    }

    /// Whether the program's output has nowhere to go, as when `head` has seen enough.
    pub fn has_lost_its_reader(&self) -> bool {
        self.thread.as_ref().is_some_and(JoinHandle::is_finished) && ui::has_lost_a_reader()
    }

    /// Waits until all of the program's output is shown. Returns whether it ends within a line.
    pub fn finish(&mut self) -> Result<bool> {
        let thread = self.thread.take();
        thread.map_or(Ok(false), |thread| {
            thread.join().expect("it does not panic")
        })
    }
}

/// Unpacks what a run collected, if anything, into a folder beside its summary.
pub fn unpack_collected(summary: &Path) -> Result<()> {
    let archive = summary.with_extension(COLLECTED);
    if !archive.exists() {
        return Ok(());
    }
    let dir = summary.with_extension("collected");
    fs::create_dir_all(&dir)?;
    command("tar")
        .args([
            "--extract",
            "--no-same-owner",
            "--no-same-permissions",
            "--touch",
        ])
        .stdin(fs::File::open(archive)?)
        .current_dir(&dir)
        .run()?;
    ui::note(format_args!("Collected: {}", dir.display()));
    Ok(())
}
