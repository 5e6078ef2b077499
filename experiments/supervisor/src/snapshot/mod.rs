//! Saving a guest, and reading it back: its devices, its disk's overlay, and the store as it is.

mod file;
mod header;

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use formats::job::is_plain_name;
use formats::paths::SNAPSHOTS;
use formats::summary::Blame;
use tempfile::NamedTempFile;

pub use header::Header;

use crate::host::probe::Facts;
use crate::plan::GuestPlan;
use crate::qemu::OVERLAY_PREFIX;
use crate::store::{self, Store};
use file::{Kind, Reader, Writer};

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
        fs::create_dir_all(SNAPSHOTS)?;
        let draft = NamedTempFile::new_in(SNAPSHOTS)?;
        let mut writer = Writer::new(BufWriter::with_capacity(BUFFER_BYTES, draft.as_file()))?;
        writer.add(Kind::Header, 0, &serde_json::to_vec(&saved.header)?)?;
        writer.add_all(Kind::Devices, &saved.devices[..])?;
        writer.add_all(Kind::Disk, &saved.overlay)?;

        let (mut next, mut buffer) = (0, vec![0; store::MAX_IMAGE]);
        while let Some((frame, image)) = store.save_frame(next, &mut buffer)? {
            writer.add(Kind::Frame, frame, image)?;
            next = frame + 1;
        }
        writer.finish()?;
        draft.as_file().sync_all()?;
        anyhow::Ok(draft.persist(path(name)?)?.metadata()?.len())
    };
    write().with_context(|| format!("cannot save the snapshot {SNAPSHOTS}/{name}"))
}

/// Fills `store`, and returns the rest.
pub fn load(name: &str, plan: &GuestPlan, host: &Facts, store: &Store) -> Result<Saved> {
    let refuse = |error: anyhow::Error| {
        let message = format!("cannot restore {SNAPSHOTS}/{name}: {error:#}");
        anyhow::Error::from(Blame::Request.because(message))
    };
    let open = || {
        let file = File::open(path(name)?).context("--save makes a snapshot")?;
        let mut reader = Reader::new(BufReader::with_capacity(BUFFER_BYTES, file))?;
        let header: Header = serde_json::from_slice(reader.section()?.2)?;
        header.check(&Header::new(plan, host, &header.disk)?)?;
        Ok((reader, header))
    };
    let (mut reader, header) = open().map_err(refuse)?;

    let mut devices = Vec::new();
    let mut overlay = NamedTempFile::with_prefix_in(OVERLAY_PREFIX, "/var/tmp")?.into_file();
    loop {
        match reader.section().map_err(|error| refuse(error.into()))? {
            (Kind::Devices, _, bytes) => devices.extend_from_slice(bytes),
            (Kind::Disk, _, bytes) => overlay.write_all(bytes)?,
            (Kind::Frame, frame, image) => store.load_frame(frame, image)?,
            (Kind::End, ..) => {
                return Ok(Saved {
                    header,
                    devices,
                    overlay,
                });
            }
            (Kind::Header, ..) => bail!("the snapshot has two headers"),
        }
    }
}
