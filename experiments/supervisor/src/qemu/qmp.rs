//! QEMU's control protocol: stopping a guest, and moving the state of its devices.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::relay::socket_path;

/// Long, because a command waits for QEMU to set up terabytes of bitmaps.
const PATIENCE: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Qmp {
    socket: BufReader<UnixStream>,
    greeted: bool,
}

impl Qmp {
    pub fn new(socket: UnixStream) -> Result<Self> {
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            socket: BufReader::new(socket),
            greeted: false,
        })
    }

    pub fn stop(&mut self) -> Result<()> {
        self.execute("stop", json!({})).map(drop)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.execute("cont", json!({})).map(drop)
    }

    /// All of a stopped guest but its disks and the memory that is in the store.
    pub fn save_devices(&mut self) -> Result<Vec<u8>> {
        let uri = self.prepare_migration()?;
        let listener = UnixListener::bind(socket_path("migration"))?;
        self.execute("migrate", json!({ "uri": uri }))?;
        let reader = thread::spawn(move || {
            let mut state = Vec::new();
            listener.accept()?.0.read_to_end(&mut state).map(|_| state)
        });
        self.await_migration()?;
        Ok(reader.join().expect("reading does not panic")?)
    }

    /// For a QEMU that was started with `-incoming defer`. It stays stopped.
    pub fn load_devices(&mut self, state: &[u8]) -> Result<()> {
        let uri = self.prepare_migration()?;
        self.execute("migrate-incoming", json!({ "uri": uri }))?;
        let mut socket = UnixStream::connect(socket_path("migration"))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        socket.write_all(state)?;
        self.await_migration()
    }

    fn prepare_migration(&mut self) -> Result<String> {
        let capabilities = json!([{ "capability": "x-ignore-shared", "state": true }]);
        let arguments = json!({ "capabilities": capabilities });
        self.execute("migrate-set-capabilities", arguments)?;
        let path = socket_path("migration");
        let _ = fs::remove_file(&path);
        Ok(format!("unix:{path}"))
    }

    fn await_migration(&mut self) -> Result<()> {
        let start = Instant::now();
        loop {
            let state = self.execute("query-migrate", json!({}))?;
            match state["status"].as_str() {
                Some("completed") => return Ok(()),
                Some("failed") => bail!("QEMU cannot move the guest: {}", state["error-desc"]),
                _ => ensure!(start.elapsed() < PATIENCE, "QEMU is stuck at {state}"),
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn execute(&mut self, command: &str, arguments: Value) -> Result<Value> {
        if !self.greeted {
            self.greeted = true;
            self.execute("qmp_capabilities", json!({}))?;
        }
        let request = json!({ "execute": command, "arguments": arguments });
        self.socket
            .get_ref()
            .write_all(request.to_string().as_bytes())?;
        // The greeting and events are of no interest.
        for line in (&mut self.socket).lines() {
            let line = line.with_context(|| format!("QEMU does not answer `{command}`"))?;
            let mut reply: Value = serde_json::from_str(&line)?;
            if let Some(error) = reply.get("error") {
                bail!("QEMU refuses `{command}`: {}", error["desc"]);
            }
            if let Some(value) = reply.get_mut("return") {
                return Ok(value.take());
            }
        }
        bail!("QEMU ended during `{command}`; its log is in the .sim file")
    }
}
