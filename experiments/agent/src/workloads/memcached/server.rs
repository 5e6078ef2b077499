//! A memcached process, and as much of its text protocol as the workloads need.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use formats::size::MIB;

const START_PATIENCE: Duration = Duration::from_secs(60);
const TTL_SECONDS: u32 = 1_000_000;
/// A whole request fits, so that client and server do not take turns within one.
const SOCKET_BUFFER_BYTES: usize = 1 << 20;
/// Slab pages beyond those for the items, so that the server never has to refuse one.
const SPARE_MIB: u64 = 64;

pub struct Server {
    connection: BufReader<UnixStream>,
    line: String,
    _process: Process,
}

struct Process {
    child: Child,
    socket: PathBuf,
}

impl Server {
    /// Starts a server with room for `bytes` of items, which it will never evict.
    pub fn start(bytes: u64) -> Result<Server> {
        let socket = env::temp_dir().join(format!("0sim-memcached-{}", process::id()));
        let child = Command::new("memcached")
            .args(["-m", &(bytes / MIB + SPARE_MIB).to_string()])
            .args(["-M", "-f", "1.11", "-u", "root", "-s"])
            .arg(&socket)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start memcached")?;
        let mut process = Process { child, socket };
        let stream = process.connect()?;
        rustix::net::sockopt::set_socket_send_buffer_size_force(&stream, SOCKET_BUFFER_BYTES)?;
        Ok(Server {
            connection: BufReader::new(stream),
            line: String::new(),
            _process: process,
        })
    }

    pub fn set(&mut self, key: u64, value: &[u8]) -> Result<()> {
        let command = format!("set {key} 0 {TTL_SECONDS} {}\r\n", value.len());
        self.send([command.as_bytes(), value, b"\r\n"])?;
        self.expect("STORED")
    }

    pub fn get(&mut self, key: u64) -> Result<Vec<u8>> {
        self.send([format!("get {key}\r\n").as_bytes()])?;
        let line = self.read_line()?;
        let length = (line.strip_prefix(&format!("VALUE {key} 0 ")))
            .with_context(|| format!("asked for item {key}, memcached answered {line:?}"))?;
        let mut value = vec![0; length.parse()?];
        self.connection.read_exact(&mut value)?;
        self.expect("")?;
        self.expect("END")?;
        Ok(value)
    }

    pub fn stats(&mut self) -> Result<HashMap<String, String>> {
        self.send([b"stats\r\n"])?;
        let mut stats = HashMap::new();
        while let Some(stat) = self.read_line()?.strip_prefix("STAT ") {
            stats.extend(
                stat.split_once(' ')
                    .map(|(name, value)| (name.into(), value.into())),
            );
        }
        Ok(stats)
    }

    /// Sends the parts without first copying them together.
    fn send<const N: usize>(&mut self, parts: [&[u8]; N]) -> Result<()> {
        let mut parts = &mut parts.map(IoSlice::new)[..];
        while !parts.is_empty() {
            let sent = self
                .connection
                .get_mut()
                .write_vectored(parts)
                .map_err(gone)?;
            IoSlice::advance_slices(&mut parts, sent);
        }
        Ok(())
    }

    fn expect(&mut self, answer: &str) -> Result<()> {
        let line = self.read_line()?;
        ensure!(line == answer, "memcached answered {line:?}");
        Ok(())
    }

    fn read_line(&mut self) -> Result<&str> {
        self.line.clear();
        match self.connection.read_line(&mut self.line).map_err(gone)? {
            0 => Err(gone(io::ErrorKind::UnexpectedEof.into())),
            _ => Ok(self.line.trim_end()),
        }
    }
}

fn gone(error: io::Error) -> anyhow::Error {
    anyhow::Error::new(error).context("memcached has gone")
}

impl Process {
    fn connect(&mut self) -> Result<UnixStream> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                bail!("memcached ended at once with {status}");
            }
            match UnixStream::connect(&self.socket) {
                Err(_) if start.elapsed() < START_PATIENCE => {
                    thread::sleep(Duration::from_millis(20));
                }
                result => return result.context("memcached does not answer"),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = fs::remove_file(&self.socket);
    }
}
