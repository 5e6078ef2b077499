//! Key-value servers, and connections to them over a Unix socket.

mod memcached;
mod mongodb;
mod process;
mod redis;

use std::env;
use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail, ensure};
use formats::ycsb::Server;

pub use self::memcached::{Memcached, WhenFull};
pub use self::mongodb::Mongodb;
pub use self::process::Process;
pub use self::redis::Redis;
use crate::huge_pages;

/// A whole request fits, so that client and server do not take turns within one.
const SOCKET_BUFFER_BYTES: usize = 1 << 20;

/// Tells apart the sockets and folders of one workload's servers.
static STARTED: AtomicU32 = AtomicU32::new(0);

pub trait KeyValue {
    fn pid(&self) -> u32;
    fn set(&mut self, key: u64, value: &[u8]) -> Result<()>;
    /// The key must be there.
    fn get(&mut self, key: u64) -> Result<Vec<u8>>;
}

/// Dropping the last one kills the server.
struct Connection {
    stream: BufReader<UnixStream>,
    line: String,
    process: Arc<Process>,
}

impl Connection {
    /// Starts `server`, whose last argument must be the flag for its socket.
    fn open(which: Server, server: &mut Command) -> Result<Connection> {
        let name = which.program();
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let socket = env::temp_dir().join(format!("0sim-{name}-{}-{number}", std::process::id()));
        server.arg(&socket);
        let mut process = Process::spawn(name, server, socket)?;
        Self::new(process.connect()?, Arc::new(process))
    }

    /// A further one to the same server.
    fn another(&self) -> Result<Connection> {
        let stream = UnixStream::connect(&self.process.socket);
        let stream = stream.map_err(|error| self.process.gone(error))?;
        Self::new(stream, self.process.clone())
    }

    fn new(stream: UnixStream, process: Arc<Process>) -> Result<Connection> {
        rustix::net::sockopt::set_socket_send_buffer_size_force(&stream, SOCKET_BUFFER_BYTES)?;
        Ok(Connection {
            stream: BufReader::new(stream),
            line: String::new(),
            process,
        })
    }

    /// For a server that has finished starting.
    fn require_huge_pages(self) -> Result<Connection> {
        huge_pages::require_allowed(self.process.name, self.process.id())?;
        Ok(self)
    }

    /// Sends the parts without first copying them together.
    fn send<const N: usize>(&mut self, parts: [&[u8]; N]) -> Result<()> {
        let mut parts = &mut parts.map(IoSlice::new)[..];
        while !parts.is_empty() {
            let sent = self.stream.get_mut().write_vectored(parts);
            IoSlice::advance_slices(&mut parts, sent.map_err(|error| self.process.gone(error))?);
        }
        Ok(())
    }

    fn expect(&mut self, answer: &str) -> Result<()> {
        if self.read_line()? != answer {
            bail!("{} answered {:?}", self.process.name, self.line.trim_end());
        }
        Ok(())
    }

    fn read_line(&mut self) -> Result<&str> {
        self.line.clear();
        match self.stream.read_line(&mut self.line) {
            Ok(0) => Err(self.process.gone(io::ErrorKind::UnexpectedEof.into())),
            Ok(_) => Ok(self.line.trim_end()),
            Err(error) => Err(self.process.gone(error)),
        }
    }

    fn read_bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        (self.stream.read_exact(&mut bytes)).map_err(|error| self.process.gone(error))?;
        Ok(bytes)
    }

    /// A value and the line ending after it.
    fn read_value(&mut self, length: usize) -> Result<Vec<u8>> {
        let value = self.read_bytes(length)?;
        ensure!(
            self.read_line()?.is_empty(),
            "a value is longer than was said"
        );
        Ok(value)
    }
}
