//! The disks of a snapshot's guest. They must stay byte for byte the same, so each is kept
//! under a second name that setup does not replace.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use formats::job::is_plain_name;
use formats::paths::{self, SNAPSHOT_DISKS};
use serde::{Deserialize, Serialize};

/// Of the UUID in an ext4 file system.
const UUID_OFFSET: u64 = 1024 + 0x68;

/// The paths of a guest's disks.
pub struct Disks {
    pub root: String,
    pub read_only: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disk {
    /// Where it was when the snapshot was made.
    pub path: String,
    pub recipe: String,
    /// It tells apart two builds of one recipe. `None` if it was not recorded.
    pub uuid: Option<String>,
}

impl Disk {
    pub fn at(path: &str) -> Result<Self> {
        let mut uuid = [0; 16];
        File::open(path)?.read_exact_at(&mut uuid, UUID_OFFSET)?;
        let recipe = fs::read_to_string(paths::recipe_of(path)).unwrap_or_default();
        Ok(Self {
            path: path.into(),
            recipe: recipe.trim().into(),
            uuid: Some(format!("{:032x}", u128::from_be_bytes(uuid))),
        })
    }

    pub fn kept_path(&self) -> Result<PathBuf> {
        let name = self.uuid.as_ref().unwrap_or(&self.recipe);
        ensure!(is_plain_name(name), "{name:?} is not a disk's name");
        Ok(Path::new(SNAPSHOT_DISKS).join(name))
    }

    pub fn is_on_host(&self) -> bool {
        let is_same = |found: Disk| match self.uuid {
            Some(_) => found.uuid == self.uuid,
            None => found.recipe == self.recipe,
        };
        self.kept_path().is_ok_and(|kept| kept.exists()) || Disk::at(&self.path).is_ok_and(is_same)
    }

    /// Gives the disk its second name, if it has none yet, and returns that.
    pub fn keep(&self) -> Result<PathBuf> {
        let kept = self.kept_path()?;
        ensure!(
            self.is_on_host(),
            "the disk that it was made on is not on this host; copy that to {}",
            kept.display()
        );
        if !kept.exists() {
            fs::create_dir_all(SNAPSHOT_DISKS)?;
            fs::hard_link(&self.path, &kept).context("cannot keep a snapshot's disk")?;
        }
        Ok(kept)
    }
}
