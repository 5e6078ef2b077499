//! QEMU's control protocol: stopping a guest, and moving the state of its devices.

use std::io::{BufRead, BufReader, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::Deserialize;
use serde_json::{Value, json};

/// Long, because a command waits for QEMU to set up terabytes of bitmaps.
const PATIENCE: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How long a QEMU that has let go of its guest may take to end.
const EXIT_PATIENCE: Duration = Duration::from_secs(60);
const MIGRATION_URI: &str = "fd:migration";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Shutdown,
    #[serde(other)]
    Stopped,
}

pub struct Qmp {
    socket: BufReader<UnixStream>,
    /// From the last `SHUTDOWN` event.
    shutdown_reason: Option<String>,
}

impl Qmp {
    pub fn new(socket: UnixStream) -> Result<Self> {
        socket.set_read_timeout(Some(PATIENCE))?;
        // QEMU sends no events before this. Its answer is skipped later, so as not to wait now.
        writeln!(&socket, "{}", json!({ "execute": "qmp_capabilities" }))?;
        Ok(Self {
            socket: BufReader::new(socket),
            shutdown_reason: None,
        })
    }

    /// Returns once QEMU has made the machine, which may include faulting in all of its memory.
    pub fn await_machine(&mut self, limit: Duration) -> Result<()> {
        self.socket.get_ref().set_read_timeout(Some(limit))?;
        self.has_shut_down()?;
        Ok(self.socket.get_ref().set_read_timeout(Some(PATIENCE))?)
    }

    /// Whether the guest has ended itself, in a QEMU with `-no-shutdown`.
    pub fn has_shut_down(&mut self) -> Result<bool> {
        Ok(self.state()? == State::Shutdown)
    }

    pub fn state(&mut self) -> Result<State> {
        Ok(State::deserialize(
            &self.execute("query-status", json!({}))?["status"],
        )?)
    }

    /// Why the guest has ended, such as `guest-reset`. It waits for a QEMU that is yet to say.
    pub fn shutdown_reason(&mut self) -> Option<String> {
        self.socket
            .get_ref()
            .set_read_timeout(Some(EXIT_PATIENCE))
            .ok()?;
        while self.shutdown_reason.is_none() {
            self.next_message().ok()??;
        }
        self.shutdown_reason.clone()
    }

    pub fn add_device(&mut self, device: Value) -> Result<()> {
        self.execute("device_add", device).map(drop)
    }

    pub fn save_memory(&mut self, physical_address: u64, bytes: u64, path: &str) -> Result<()> {
        let arguments = json!({ "val": physical_address, "size": bytes, "filename": path });
        self.execute("pmemsave", arguments).map(drop)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.execute("stop", json!({})).map(drop)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.execute("cont", json!({})).map(drop)
    }

    /// All of a stopped guest but its disks and the memory that is in the store.
    pub fn save_devices(&mut self) -> Result<Vec<u8>> {
        let mut stream = self.prepare_migration()?;
        self.execute("migrate", json!({ "uri": MIGRATION_URI }))?;
        let reader = thread::spawn(move || {
            let mut state = Vec::new();
            stream.read_to_end(&mut state).map(|_| state)
        });
        self.await_migration()?;
        Ok(reader.join().expect("reading does not panic")?)
    }

    /// For a QEMU that was started with `-incoming defer`. It stays stopped.
    pub fn load_devices(&mut self, state: &[u8]) -> Result<()> {
        let mut stream = self.prepare_migration()?;
        self.execute("migrate-incoming", json!({ "uri": MIGRATION_URI }))?;
        stream.write_all(state)?;
        self.await_migration()
    }

    /// Returns our end of the stream that [`MIGRATION_URI`] then names.
    fn prepare_migration(&mut self) -> Result<UnixStream> {
        let capabilities = json!([{ "capability": "x-ignore-shared", "state": true }]);
        let arguments = json!({ "capabilities": capabilities });
        self.execute("migrate-set-capabilities", arguments)?;

        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(PATIENCE))?;
        let fds = [theirs.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&fds));
        let request = request("getfd", json!({ "fdname": "migration" }));
        let request = [IoSlice::new(request.as_bytes())];
        sendmsg(
            self.socket.get_ref(),
            &request,
            &mut control,
            SendFlags::empty(),
        )?;
        self.await_answer("getfd").map(|_| ours)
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
        let request = request(command, arguments);
        self.socket.get_ref().write_all(request.as_bytes())?;
        self.await_answer(command)
    }

    fn await_answer(&mut self, command: &str) -> Result<Value> {
        let silent = || format!("QEMU does not answer `{command}`");
        while let Some(mut reply) = self.next_message().with_context(silent)? {
            if reply["id"] != command {
                continue;
            }
            if let Some(error) = reply.get("error") {
                bail!("QEMU refuses `{command}`: {}", error["desc"]);
            }
            return Ok(reply["return"].take());
        }
        bail!("QEMU ended during `{command}`; its log is in the .sim file")
    }

    fn next_message(&mut self) -> Result<Option<Value>> {
        let Some(line) = (&mut self.socket).lines().next() else {
            return Ok(None);
        };
        let message: Value = serde_json::from_str(&line?)?;
        if message["event"] == "SHUTDOWN" {
            self.shutdown_reason = message["data"]["reason"].as_str().map(String::from);
        }
        Ok(Some(message))
    }
}

fn request(command: &str, arguments: Value) -> String {
    json!({ "execute": command, "arguments": arguments, "id": command }).to_string()
}
