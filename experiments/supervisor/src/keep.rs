//! A guest that outlives its run. It keeps the host's lock and settings until it ends.

use std::fs::{self, File};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use formats::event::Lease;
use formats::message::Request;
use formats::summary::Kept;

use crate::agent::{Agent, PING_INTERVAL};
use crate::journal::RunDir;
use crate::qemu::qmp::State;
use crate::signals::{Order, Orders};

/// How long a guest may take to end. Freeing the tables of terabytes is slow.
const END_LIMIT: Duration = Duration::from_secs(600);

pub struct KeptGuest {
    dir: RunDir,
    lease: Lease,
    /// Locked for as long as the guest is kept, so a crash ends that too.
    _lock: File,
}

impl KeptGuest {
    pub fn announce(dir: &RunDir, state: Kept, time: Duration) -> Result<Self> {
        let lock = File::create(dir.lease().with_extension("lock"))?;
        let until = now().saturating_add(time.as_secs());
        let lease = Lease { state, until };
        write(dir, lease)?;
        lock.lock()?;
        let dir = dir.clone();
        Ok(Self {
            dir,
            lease,
            _lock: lock,
        })
    }

    /// Ends the guest when its time is up, or on an order. One that crashes or hangs is paused.
    pub fn serve(&mut self, mut agent: Agent, orders: &Orders, hang_limit: Duration) -> Result<()> {
        let (mut last_heard, mut last_ping) = (Instant::now(), Instant::now());
        while now() < self.lease.until && orders.take().is_none_or(|it| it == Order::KillWorkload) {
            let has_spoken = agent.linger()?;
            let guest = agent.guest().context("the run has no guest")?;
            guest.check_room()?;
            if self.lease.state == Kept::Paused {
                continue;
            }
            let state = guest.qmp.state()?;
            // A guest that a debugger has stopped does not hang.
            if has_spoken || state != State::Running {
                (last_heard, last_ping) = (Instant::now(), Instant::now());
            }
            let has_crashed = state == State::Shutdown || guest.qemu.fatal_message().is_some();
            if has_crashed || last_heard.elapsed() > PING_INTERVAL + hang_limit {
                guest.qmp.stop()?;
                self.lease.state = Kept::Paused;
                write(&self.dir, self.lease)?;
                agent.visitors.dismiss();
            } else if last_ping.elapsed() > PING_INTERVAL {
                last_ping = Instant::now();
                agent.send(&Request::Ping)?;
            }
        }
        Ok(())
    }
}

/// `None` unless the run's guest is being kept now.
pub fn lease(dir: &RunDir) -> Option<Lease> {
    let lock = File::open(dir.lease().with_extension("lock")).ok()?;
    lock.try_lock_shared().err()?;
    serde_json::from_slice(&fs::read(dir.lease()).ok()?).ok()
}

pub fn await_end(dir: &RunDir) -> Result<()> {
    let start = Instant::now();
    while lease(dir).is_some() {
        ensure!(start.elapsed() < END_LIMIT, "the kept guest does not end");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn write(dir: &RunDir, lease: Lease) -> Result<()> {
    let draft = dir.lease().with_extension("draft");
    fs::write(&draft, serde_json::to_vec(&lease)?)?;
    fs::rename(draft, dir.lease()).context("cannot record that the guest is kept")
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}
