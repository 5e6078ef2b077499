//! Streams between a run and the runner's SSH connection.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;
use std::{process, thread};

use anyhow::{Context, Result};
use formats::message;
use formats::paths::RESULTS;
use formats::program::STREAMS;
use rustix::process::{Pid, Signal, kill_process};

use crate::host::lock::RUNTIME_DIR;
use crate::journal::RunDir;

/// The socket on which each caller gets a further command in the guest.
pub const EXEC: &str = "exec";
const CHUNK_BYTES: u64 = 256 << 10;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// One of the run's sockets. The name is short, as a socket's must be, since a host has one run.
fn socket_path(name: &str) -> String {
    format!("{RUNTIME_DIR}/{name}.socket")
}

/// Makes one of the run's sockets, for root alone.
pub fn listen(name: &str) -> Result<UnixListener> {
    let path = socket_path(name);
    let _ = fs::remove_file(&path);
    UnixListener::bind(&path).context(path)
}

/// Ends the relay that has this socket, and returns the lock that says that we have it now.
///
/// QEMU serves one at a time, and one whose link has dropped can linger for many minutes.
fn displace_other_relay(name: &str) -> Result<File> {
    let path = format!("{RUNTIME_DIR}/{name}.pid");
    let file = File::options().create(true).append(true).open(&path)?;
    if file.try_lock().is_err() {
        let other = Pid::from_raw(fs::read_to_string(&path)?.parse()?).context("bad pid")?;
        // It may just have ended by itself.
        let _ = kill_process(other, Signal::KILL);
        file.lock()?;
    }
    fs::write(&path, process::id().to_string())?;
    Ok(file)
}

/// Joins standard input and output to one of the run's sockets, until its other end lets go.
pub fn connect(name: &str) -> Result<()> {
    let _lock = (name != EXEC)
        .then(|| displace_other_relay(name))
        .transpose()?;
    let socket = UnixStream::connect(socket_path(name));
    let socket = socket.with_context(|| format!("no guest offers a {name}"))?;
    let inward = socket.try_clone()?;
    thread::spawn(move || {
        let _ = forward(io::stdin(), &inward);
        inward.shutdown(Shutdown::Both)
    });
    Ok(forward(socket, unbuffered_stdout()?)?)
}

/// `io::copy` would use splice(2), which locks sshd's pipe for as long as the guest says nothing.
fn forward(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}

/// Prints a command's output and error from these offsets on, until the run has ended. The
/// message of each frame says whether it is of the error.
pub fn output(stem: &str, mut offsets: [u64; 2]) -> Result<()> {
    let dir = RunDir::of(stem)?;
    let stdout = unbuffered_stdout()?;
    loop {
        // Asked before reading, so that no last word is missed.
        let has_ended = dir.take_over()?.is_some();
        let before = offsets;
        for (index, offset) in offsets.iter_mut().enumerate() {
            let Ok(mut file) = File::open(format!("{RESULTS}/{stem}.{}", STREAMS[index])) else {
                continue;
            };
            let mut chunk = Vec::new();
            file.seek(SeekFrom::Start(*offset))?;
            *offset += file.take(CHUNK_BYTES).read_to_end(&mut chunk)? as u64;
            if !chunk.is_empty() {
                message::send(&stdout, &(index == 1), &chunk)?;
            }
        }
        match (offsets == before, has_ended) {
            (true, true) => return Ok(()),
            (true, false) => thread::sleep(POLL_INTERVAL),
            (false, _) => {}
        }
    }
}

/// Rust's own would hold back all that follows the last newline.
pub fn unbuffered_stdout() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}
