//! A server that listens on a Unix socket, and is killed when it is dropped.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail};

const START_PATIENCE: Duration = Duration::from_secs(300);

pub struct Process {
    pub name: &'static str,
    pub socket: PathBuf,
    child: Child,
}

impl Process {
    pub fn spawn(name: &'static str, server: &mut Command, socket: PathBuf) -> Result<Self> {
        let child = server.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let child = child.with_context(|| {
            format!("cannot start {name}; `runner setup00000` renews the guest's disk")
        })?;
        Ok(Self {
            name,
            socket,
            child,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the server to listen.
    pub fn connect(&mut self) -> Result<UnixStream> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                bail!("{} ended at once with {status}", self.name);
            }
            match UnixStream::connect(&self.socket) {
                Err(_) if start.elapsed() < START_PATIENCE => {
                    thread::sleep(Duration::from_millis(20));
                }
                result => return result.with_context(|| format!("{} does not answer", self.name)),
            }
        }
    }

    pub fn gone(&self, error: io::Error) -> anyhow::Error {
        anyhow::Error::new(error).context(format!("{} has gone", self.name))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = fs::remove_file(&self.socket);
    }
}
