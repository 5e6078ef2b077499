//! Showing a program's output and error as our own, each byte once, however often the link drops.

use std::convert::Infallible;
use std::io::{self, ErrorKind, Read, Write};
use std::thread;

use anyhow::Result;
use formats::message;

use super::{link, supervisor};
use crate::remote::{Endpoint, Unreachable};

#[derive(Default)]
struct Shown {
    offsets: [u64; 2],
    within_line: bool,
}

/// Returns when the run has ended, with whether the output ended within a line.
pub fn echo(endpoint: &Endpoint, stem: &str) -> Result<bool> {
    let mut shown = Shown::default();
    loop {
        let host = link::reopen(endpoint)?;
        let (frames, mut to_frames) = io::pipe()?;
        let follow = supervisor::output(stem, shown.offsets);
        let (link, printing) = thread::scope(|scope| {
            let printer = scope.spawn(|| shown.print(frames));
            let link = host.pipe(&follow, &mut io::empty(), &mut to_frames);
            drop(to_frames);
            let Err(stopped) = printer.join().expect("printing does not panic");
            (link, stopped)
        });
        match (printing.kind(), link) {
            // The watcher sees that the reader has gone, and cancels the run.
            (ErrorKind::BrokenPipe, _) => return Ok(false),
            (ErrorKind::UnexpectedEof, Err(error)) if error.is::<Unreachable>() => {}
            (ErrorKind::UnexpectedEof, link) => return link.map(|()| shown.within_line),
            _ => return Err(anyhow::Error::from(printing).context("cannot show the output")),
        }
    }
}

impl Shown {
    fn print(&mut self, mut frames: impl Read) -> io::Result<Infallible> {
        loop {
            let (is_error, bytes) = message::receive::<bool>(&mut frames)?;
            if is_error {
                io::stderr().write_all(&bytes)?;
            } else {
                io::stdout().write_all(&bytes).and(io::stdout().flush())?;
                self.within_line = !bytes.ends_with(b"\n");
            }
            self.offsets[usize::from(is_error)] += bytes.len() as u64;
        }
    }
}
