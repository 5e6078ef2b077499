//! Where a workload puts its results. It must not be used inside a timed region.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail};
use formats::message::{self, Output, Request};

#[derive(Clone)]
pub struct Sink {
    output: Arc<Mutex<BufWriter<File>>>,
    is_buffered: bool,
    /// Where lines for `.out` go.
    out: &'static str,
}

impl Sink {
    /// Talks to the parent process.
    pub fn stdio() -> Result<Sink> {
        // Rust's own stdout would flush at each newline in the data.
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(Sink {
            output: Arc::new(Mutex::new(BufWriter::new(stdout))),
            is_buffered: true,
            out: "out",
        })
    }

    /// A handle that passes on each result at once, for a thread that samples.
    pub fn unbuffered(&self) -> Sink {
        Sink {
            is_buffered: false,
            ..self.clone()
        }
    }

    /// Sends what was meant for `.out` to `.workload`.
    pub fn yield_out(&mut self) {
        self.out = "workload";
    }

    fn file(&self, extension: &str) -> String {
        match extension {
            "out" => self.out.into(),
            other => other.into(),
        }
    }

    pub fn append(
        &mut self,
        extension: &str,
        lines: impl IntoIterator<Item: Display>,
    ) -> Result<()> {
        self.bytes(extension, &text(lines)?)
    }

    pub fn bytes(&mut self, extension: &str, bytes: &[u8]) -> Result<()> {
        let extension = self.file(extension);
        self.send(&Output::Append { extension }, bytes)
    }

    /// Sets the first lines of a file, which may be known only after the rest.
    pub fn header(
        &mut self,
        extension: &str,
        lines: impl IntoIterator<Item: Display>,
    ) -> Result<()> {
        let extension = self.file(extension);
        self.send(&Output::Header { extension }, &text(lines)?)
    }

    pub fn fact(&mut self, name: &str, value: impl Into<serde_json::Value>) -> Result<()> {
        let (name, value) = (name.into(), value.into());
        self.send(&Output::Fact { name, value }, &[])
    }

    pub fn warn(&mut self, warning: String) -> Result<()> {
        self.send(&Output::Warning(warning), &[])
    }

    /// Returns when the host has all that was sent, so none of it can disturb what comes next.
    pub fn progress(&mut self, filled_bytes: u64, total_bytes: u64) -> Result<()> {
        let progress = Output::Progress {
            filled_bytes,
            total_bytes,
        };
        self.unbuffered().send(&progress, &[])?;
        match message::receive(io::stdin())? {
            (Request::Resume, _) => Ok(()),
            (request, _) => bail!("expected to resume, got {request:?}"),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.output().flush()?)
    }

    fn send(&mut self, output: &Output, payload: &[u8]) -> Result<()> {
        message::send(&mut *self.output(), output, payload)?;
        if self.is_buffered {
            Ok(())
        } else {
            self.flush()
        }
    }

    fn output(&self) -> MutexGuard<'_, BufWriter<File>> {
        self.output.lock().expect("a panic ends the workload")
    }
}

fn text(lines: impl IntoIterator<Item: Display>) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    (lines.into_iter()).try_for_each(|line| writeln!(text, "{line}"))?;
    Ok(text)
}
