//! Lending our terminal to a program in the guest.

use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use formats::message;
use formats::program::Typed;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use signal_hook::consts::SIGWINCH;
use signal_hook::iterator::Signals;

use super::{link, supervisor};
use crate::remote::{Endpoint, Unreachable};

const CONTROL_D: u8 = 4;

/// Returns when the guest has gone.
pub fn attach(endpoint: &Endpoint) -> Result<()> {
    let mut host = link::reopen(endpoint)?;
    let (frames, to_frames) = io::pipe()?;
    let keyboard = Keyboard(Arc::new(Mutex::new(to_frames)));
    let mut resizes = Signals::new([SIGWINCH])?;
    keyboard.send_size()?;

    let mut raw = RawMode::enter()?;
    let window = keyboard.clone();
    thread::spawn(move || resizes.forever().try_for_each(|_| window.send_size()));
    thread::spawn(move || keyboard.send_keys());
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

#[derive(Clone)]
struct Keyboard(Arc<Mutex<PipeWriter>>);

impl Keyboard {
    fn send(&self, typed: Typed, keys: &[u8]) -> io::Result<()> {
        let pipe = self.0.lock().expect("sending does not panic");
        message::send(&*pipe, &typed, keys)
    }

    fn send_size(&self) -> io::Result<()> {
        let size = tcgetwinsize(io::stdout()).map(|size| (size.ws_row, size.ws_col));
        let (rows, columns) = size.unwrap_or((24, 80));
        self.send(Typed::Resize { rows, columns }, &[])
    }

    fn send_keys(&self) -> io::Result<()> {
        let mut keys = [0; 4096];
        while let length @ 1.. = io::stdin().read(&mut keys)? {
            self.send(Typed::Keys, &keys[..length])?;
        }
        // A script has ended. The terminal drops this if it changes modes before reading it.
        loop {
            self.send(Typed::Keys, &[CONTROL_D])?;
            thread::sleep(std::time::Duration::from_secs(1));
        }
    }
}

/// While it lasts, every key is ours to pass on, Ctrl-C included.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Result<Option<Self>> {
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
