//! A run's folder on the host: what was asked, what has happened, and QEMU's logs.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use formats::Size;
use formats::event::Event;
use formats::job::Job;
use formats::paths::RUNS;
use formats::summary::Summary;
use serde::{Deserialize, Serialize};

use crate::results::Destination;

/// Enough to wind up a run whose supervisor has died.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub job: RecordedJob,
    pub destination: Destination,
    /// What was known before boot.
    pub summary: Summary,
}

/// The parts of a [`Job`] that are stored. Later releases must read them, whatever else changes.
#[derive(Serialize, Deserialize)]
pub struct RecordedJob {
    pub stem: String,
    pub guest: Option<RecordedGuest>,
    pub params: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
pub struct RecordedGuest {
    pub size: Size,
}

impl From<&Job> for RecordedJob {
    fn from(job: &Job) -> Self {
        Self {
            stem: job.stem.clone(),
            guest: job
                .guest
                .as_ref()
                .map(|guest| RecordedGuest { size: guest.size }),
            params: job.params.clone(),
        }
    }
}

#[derive(Clone)]
pub struct RunDir(PathBuf);

impl RunDir {
    pub fn of(stem: &str) -> Result<RunDir> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        ensure!(
            !stem.is_empty() && stem.chars().all(is_plain),
            "{stem:?} is not a run's name"
        );
        Ok(RunDir(Path::new(RUNS).join(stem)))
    }

    pub fn create(&self, record: &Record) -> Result<Events> {
        prepare_runs().context(RUNS)?;
        fs::create_dir(&self.0).with_context(|| format!("cannot create {}", self.0.display()))?;
        chown(&self.0, Some(record.destination.uid), None)?;
        File::create(self.events())?;
        let events = self.take_over()?;
        // Durable, so that the run can be wound up after a loss of power.
        let mut file = File::create(self.0.join("record.json"))?;
        file.write_all(&serde_json::to_vec(record)?)?;
        file.sync_all()?;
        events.context("another process has taken the run")
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub fn started(&self) -> Result<SystemTime> {
        Ok(fs::metadata(self.0.join("record.json"))?.modified()?)
    }

    pub fn record(&self) -> Result<Record> {
        Ok(serde_json::from_slice(&fs::read(
            self.0.join("record.json"),
        )?)?)
    }

    /// The right to add events, unless a living supervisor has it.
    pub fn take_over(&self) -> Result<Option<Events>> {
        let file = File::options().append(true).open(self.events());
        let file = file.context("the host has no such run")?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            result => Ok(result.map(|()| Some(Events(file)))?),
        }
    }

    pub fn discard_uploads(&self) {
        let stem = self.0.file_name().unwrap_or_default().to_string_lossy();
        // Most runs have none.
        let _ = fs::remove_dir_all(formats::paths::uploads(&stem));
    }

    pub fn events(&self) -> PathBuf {
        self.0.join("events")
    }

    pub fn pid(&self) -> PathBuf {
        self.0.join("pid")
    }

    pub fn lease(&self) -> PathBuf {
        self.0.join("lease")
    }

    pub fn console(&self) -> PathBuf {
        self.0.join("console.log")
    }

    pub fn qemu_log(&self) -> PathBuf {
        self.0.join("qemu.log")
    }

    pub fn agent_log(&self) -> PathBuf {
        self.0.join("agent.log")
    }

    pub fn build_log(&self) -> PathBuf {
        self.0.join("build.log")
    }

    pub fn supervisor_log(&self) -> PathBuf {
        self.0.join("supervisor.log")
    }
}

/// Lets users reach their own runs, but neither list nor enter others'.
fn prepare_runs() -> io::Result<()> {
    const MODE: u32 = 0o711;

    fs::create_dir_all(RUNS)?;
    if fs::metadata(RUNS)?.permissions().mode() & 0o777 != MODE {
        // Released versions left their runs, and the variables in them, open to all.
        for run in fs::read_dir(RUNS)? {
            fs::set_permissions(run?.path(), Permissions::from_mode(0o700))?;
        }
        fs::set_permissions(RUNS, Permissions::from_mode(MODE))?;
    }
    Ok(())
}

/// The writing end of a run's events. It is locked for as long as its writer lives.
pub struct Events(File);

impl Events {
    pub fn add(&self, event: &Event) -> Result<()> {
        let line = serde_json::to_string(event)? + "\n";
        (&self.0)
            .write_all(line.as_bytes())
            .context("cannot record an event")?;
        // Or else a loss of power would turn a completed run into an interrupted one.
        if let Event::End(_) = event {
            self.0.sync_all()?;
        }
        Ok(())
    }

    /// Keeps the next event apart from one that a crash cut short.
    pub fn end_line(&self) -> Result<()> {
        Ok((&self.0).write_all(b"\n")?)
    }
}

/// A log that may not exist yet, and may not be text.
pub fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).replace('\r', "")
}
