//! Saving a guest, and reading it back: its devices, its disk's overlay, and the store as it is.

mod disk;
mod file;
mod format1;
mod header;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use formats::event::SnapshotStatus;
use formats::job::is_plain_name;
use formats::message::{self, Reply, Request};
use formats::paths::{AGENT, SNAPSHOT_DISKS, SNAPSHOTS};
use formats::summary::Blame;
use serde_json::Value;
use tempfile::NamedTempFile;

pub use disk::Disks;
pub use format1::stage_agent;
pub use header::Header;

use crate::host::probe::Facts;
use crate::plan::GuestPlan;
use crate::qemu;
use crate::store::Store;
use file::{Kind, Reader, Writer};

const AGENT_PATIENCE: Duration = Duration::from_secs(300);
const BUFFER_BYTES: usize = 256 << 10;

/// All of a snapshot but the store.
pub struct Saved {
    pub header: Header,
    pub devices: Vec<u8>,
    pub overlay: File,
}

fn path(name: &str) -> Result<PathBuf> {
    ensure!(is_plain_name(name), "{name:?} is not a snapshot's name");
    Ok(Path::new(SNAPSHOTS).join(name))
}

/// Returns the file's size. An earlier snapshot of that name stays until this one is whole.
pub fn save(name: &str, saved: &Saved, store: &Store) -> Result<u64> {
    let write = || {
        saved.header.keep_disks()?;
        fs::create_dir_all(SNAPSHOTS)?;
        let draft = NamedTempFile::new_in(SNAPSHOTS)?;
        let mut writer = Writer::new(BufWriter::with_capacity(BUFFER_BYTES, draft.as_file()))?;
        writer.add(Kind::Header, 0, &serde_json::to_vec(&saved.header)?)?;
        writer.add_all(Kind::Devices, &saved.devices[..])?;
        writer.add_all(Kind::Disk, &saved.overlay)?;

        store.evict_all(|frame, image| Ok(writer.add(Kind::Frame, frame, image)?))?;
        writer.finish()?;
        draft.as_file().sync_all()?;
        let bytes = draft.persist(path(name)?)?.metadata()?.len();
        keep_disks().map(|()| bytes)
    };
    write().with_context(|| format!("cannot save the snapshot {SNAPSHOTS}/{name}"))
}

/// A snapshot that has been read as far as the first piece of its devices.
struct Opened {
    reader: Reader<BufReader<File>>,
    header: Header,
    devices: Vec<u8>,
}

fn open(path: &Path) -> Result<Opened> {
    let file = File::open(path).context("--save makes a snapshot")?;
    let mut reader = Reader::new(BufReader::with_capacity(BUFFER_BYTES, file))?;
    let header = reader.section()?.2.to_vec();
    let devices = reader.section()?.2.to_vec();
    let header = match reader.version {
        1 => format1::migrate(&header, &devices)?,
        _ => serde_json::from_slice(&header)?,
    };
    Ok(Opened {
        reader,
        header,
        devices,
    })
}

/// Fills `store`, and returns the rest with the paths of its disks.
pub fn load(name: &str, plan: &GuestPlan, host: &Facts, store: &Store) -> Result<(Saved, Disks)> {
    let refuse = |error: anyhow::Error| {
        let message = format!("cannot restore {SNAPSHOTS}/{name}: {error:#}");
        anyhow::Error::from(Blame::Request.because(message))
    };
    let Opened {
        mut reader,
        header,
        mut devices,
    } = open(&path(name)?).map_err(refuse)?;
    header.check(plan, host).map_err(refuse)?;
    let disks = header.keep_disks().map_err(refuse)?;

    let mut overlay = qemu::new_overlay()?;
    loop {
        match reader.section().map_err(|error| refuse(error.into()))? {
            (Kind::Devices, _, bytes) => devices.extend_from_slice(bytes),
            (Kind::Disk, _, bytes) => overlay.write_all(bytes)?,
            (Kind::Frame, frame, image) => store.load_frame(frame, image)?,
            (Kind::End, ..) => {
                return Ok((
                    Saved {
                        header,
                        devices,
                        overlay,
                    },
                    disks,
                ));
            }
            (Kind::Header, ..) => bail!("the snapshot has two headers"),
        }
    }
}

/// Gives a restored guest this release's agent, so that the two speak the same protocol.
pub fn update_agent(header: &Header, agent: &UnixStream) -> Result<()> {
    agent.set_read_timeout(Some(AGENT_PATIENCE))?;
    agent.set_write_timeout(Some(AGENT_PATIENCE))?;
    match header.agent_hash {
        Some(hash) if hash == header::agent_hash()? => return clear_timeouts(agent),
        Some(_) => message::send(agent, &Request::Replace, &fs::read(AGENT)?)?,
        None => message::send(agent, &format1::replace_agent()?, &[])?,
    }
    // What comes before the greeting is in the old agent's words.
    let greeting = serde_json::to_value(Reply::Ready)?;
    loop {
        let (reply, _) = message::receive::<Value>(agent)?;
        if let Some(error) = reply["Finished"]["error"].as_str() {
            bail!("{error}");
        }
        if reply == greeting {
            return clear_timeouts(agent);
        }
    }
}

fn clear_timeouts(agent: &UnixStream) -> Result<()> {
    Ok(agent
        .set_read_timeout(None)
        .and(agent.set_write_timeout(None))?)
}

/// A snapshot that is still being written has a name that is not plain.
fn names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(SNAPSHOTS).into_iter().flatten() {
        names.extend(
            entry?
                .file_name()
                .into_string()
                .ok()
                .filter(|name| is_plain_name(name)),
        );
    }
    names.sort();
    Ok(names)
}

pub fn list() -> Result<Vec<SnapshotStatus>> {
    let status = |name: String| {
        let path = path(&name)?;
        let metadata = path.metadata()?;
        Ok(SnapshotStatus {
            name,
            saved: metadata.modified()?.duration_since(UNIX_EPOCH)?.as_secs(),
            bytes: metadata.len(),
            flags: open(&path).ok().map(|opened| opened.header.shape.flags()),
        })
    };
    names()?.into_iter().map(status).collect()
}

pub fn remove(name: &str) -> Result<()> {
    fs::remove_file(path(name)?)?;
    keep_disks()
}

/// Keeps the disk of every snapshot, and lets go of those that no snapshot needs any more.
pub fn keep_disks() -> Result<()> {
    let mut needed = BTreeSet::new();
    let mut has_read_all = true;
    for name in names()? {
        match open(&path(&name)?) {
            Ok(Opened { header, .. }) => {
                for disk in header.disks().filter(|disk| disk.is_on_host()) {
                    needed.insert(disk.keep()?);
                }
            }
            // A later release may know what it needs.
            Err(_) => has_read_all = false,
        }
    }
    for kept in fs::read_dir(SNAPSHOT_DISKS).into_iter().flatten() {
        let kept = kept?.path();
        if has_read_all && !needed.contains(&kept) {
            fs::remove_file(kept)?;
        }
    }
    Ok(())
}
