//! Lending our terminal, or passing on our input, to a program in the guest.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use formats::message;
use formats::program::{Input, Typed};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use serde::Serialize;
use signal_hook::consts::SIGWINCH;
use signal_hook::iterator::Signals;

use super::{link, supervisor};
use crate::remote::{Endpoint, Unreachable};
use crate::ui;

const CONTROL_D: u8 = 4;
const CHUNK_BYTES: usize = 64 << 10;

/// Returns when the guest has gone.
pub fn lend_terminal(endpoint: &Endpoint) -> Result<()> {
    let mut host = link::reopen(endpoint)?;
    let mut raw = RawMode::enter()?;
    let (keyboard, frames) = Keyboard::new()?;
    keyboard.start(Input::Terminal)?;
    let mut screen = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut is_first = true;
    loop {
        match host.converse(&supervisor::connect("terminal"), &frames, &mut screen) {
            Err(error) if error.is::<Unreachable>() => {}
            // The guest may have ended while the link was down. The watcher says how.
            Err(_) if !is_first => return Ok(()),
            result => return result,
        }
        // Ctrl-C has to reach us while we wait.
        drop(raw);
        host = link::reopen(endpoint)?;
        (raw, is_first) = (RawMode::enter()?, false);
    }
}

/// A dropped link may lose bytes, so this does not reconnect, and the agent then fails the run.
pub fn pass_on(endpoint: &Endpoint) -> Result<()> {
    let host = link::reopen(endpoint)?;
    let (keyboard, frames) = Keyboard::new()?;
    keyboard.start(Input::Pipe)?;
    host.converse(&supervisor::connect("terminal"), &frames, &mut io::sink())
}

/// Turns our standard input into frames. They never end, since that means that we have gone.
#[derive(Clone)]
pub struct Keyboard(Arc<Mutex<PipeWriter>>);

impl Keyboard {
    pub fn new() -> io::Result<(Self, PipeReader)> {
        let (frames, to_frames) = io::pipe()?;
        Ok((Self(Arc::new(Mutex::new(to_frames))), frames))
    }

    pub fn send(&self, message: impl Serialize, payload: &[u8]) -> io::Result<()> {
        let pipe = self.0.lock().expect("sending does not panic");
        message::send(&*pipe, &message, payload)
    }

    pub fn start(&self, input: Input) -> io::Result<()> {
        if input == Input::Terminal {
            let (mut resizes, window) = (Signals::new([SIGWINCH])?, self.clone());
            self.send_size()?;
            thread::spawn(move || resizes.forever().try_for_each(|_| window.send_size()));
        }
        let keyboard = self.clone();
        thread::spawn(move || keyboard.send_keys(input));
        Ok(())
    }

    fn send_size(&self) -> io::Result<()> {
        let size = tcgetwinsize(io::stdout()).map(|size| (size.ws_row, size.ws_col));
        let (rows, columns) = size.unwrap_or((24, 80));
        self.send(Typed::Resize { rows, columns }, &[])
    }

    fn send_keys(&self, input: Input) -> io::Result<()> {
        let mut keys = vec![0; CHUNK_BYTES];
        while input != Input::None
            && let length @ 1.. = io::stdin()
                .read(&mut keys)
                .unwrap_or_else(|error| abandon(&error))
        {
            self.send(Typed::Keys, &keys[..length])?;
        }
        if input != Input::Terminal {
            return self.send(Typed::End, &[]);
        }
        // A script has ended. The terminal drops this if it changes modes before reading it.
        loop {
            self.send(Typed::Keys, &[CONTROL_D])?;
            thread::sleep(std::time::Duration::from_secs(1));
        }
    }
}

/// Leaving is what tells the guest that its input is not whole.
fn abandon(error: &io::Error) -> ! {
    ui::warn(format_args!("cannot read the standard input: {error}"));
    std::process::exit(2)
}

/// While it lasts, every key is ours to pass on, Ctrl-C included.
pub struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> Result<Option<Self>> {
        let Ok(before) = tcgetattr(io::stdin()) else {
            return Ok(None);
        };
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        Ok(Some(Self(before)))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
