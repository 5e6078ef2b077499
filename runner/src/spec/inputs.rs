//! What the workstation has to send for a run: files, packages and a kernel.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{self, Component, Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use formats::program::WORK_DIR;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::KernelChoice;
use crate::error::usage;
use crate::kernel::{Source, debian};

#[derive(Clone, Default)]
pub struct Inputs {
    /// Debian packages for the guest's disk.
    pub packages: Vec<String>,
    /// `None` leaves the choice to the host, or to the job.
    pub kernel: Option<KernelChoice>,
    /// More options for a kernel that is built from a tree.
    pub kernel_config: Option<PathBuf>,
    /// Boot this runner's own `0sim`, since the host's may be of another release.
    pub needs_new_kernel: bool,
    /// Give the guest a perf that matches its kernel.
    pub perf: bool,
    /// Fetch the kernel's symbols, for a debugger on the workstation.
    pub symbols: bool,
    pub files: Vec<Upload>,
}

/// `to` is a path in the guest, as [`Copied::new`] takes it.
#[derive(Clone)]
pub enum Upload {
    Copy(Copied),
    /// The text that `convert` makes of a file.
    Converted {
        from: PathBuf,
        convert: fn(&Path) -> Result<String>,
        to: String,
    },
    /// The module that a C file makes for this runner's kernel `0sim`.
    Module {
        from: PathBuf,
        to: &'static str,
    },
    /// A folder that has to be downloaded first.
    Fetched {
        fetch: fn() -> Result<PathBuf>,
        to: &'static str,
    },
}

impl Inputs {
    /// Fails if a file cannot be converted.
    pub(super) fn check(&self) -> Result<()> {
        self.files.iter().try_for_each(|upload| match upload {
            Upload::Converted { from, convert, .. } => convert(from).map(drop).map_err(usage),
            Upload::Copy(_) | Upload::Module { .. } | Upload::Fetched { .. } => Ok(()),
        })
    }

    /// Text that changes whenever an input does.
    pub(super) fn stamp(&self) -> Result<String> {
        let mut stamp = String::new();
        let mut paths: Vec<&PathBuf> = self.kernel_config.iter().collect();
        match &self.kernel {
            Some(KernelChoice::Tree(tree)) => stamp += &Source::named(tree)?.stamp,
            Some(KernelChoice::Image(file) | KernelChoice::Deb(file)) => paths.push(file),
            // A study must not go on with another kernel than it began with.
            Some(KernelChoice::Debian(name)) => stamp += debian::fetch(name)?.release(),
            Some(KernelChoice::Installed(_)) | None => {}
        }
        for upload in &self.files {
            match upload {
                Upload::Copy(copied) => paths.push(&copied.from),
                Upload::Converted { from, convert, .. } => {
                    stamp += &convert(from).map_err(usage)?
                }
                Upload::Module { from, .. } => paths.push(from),
                Upload::Fetched { .. } => {}
            }
        }
        for entry in paths
            .into_iter()
            .flat_map(|path| WalkDir::new(path).sort_by_file_name())
        {
            let entry = entry?;
            let metadata = entry.metadata()?;
            writeln!(
                stamp,
                "{:?} {} {:?}",
                entry.path(),
                metadata.len(),
                metadata.modified()?
            )?;
        }
        Ok(stamp)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Copied {
    pub from: PathBuf,
    /// An absolute path in the guest.
    pub to: PathBuf,
}

impl Copied {
    /// `to` is relative to the guest's working folder. One that ends in `/` is a folder to copy into.
    pub fn new(from: &Path, to: Option<&str>) -> Result<Self> {
        let real =
            fs::canonicalize(from).with_context(|| format!("cannot read {}", from.display()))?;
        for entry in WalkDir::new(&real) {
            require_plain(entry?.path())?;
        }
        let to = to.unwrap_or("./");
        let mut target = Path::new(WORK_DIR).join(to);
        if to.ends_with('/') {
            target.push(from.file_name().or(real.file_name()).unwrap_or_default());
        }
        ensure!(
            !target.components().any(|part| part == Component::ParentDir),
            "write the place in the guest without `..`"
        );
        Ok(Self {
            from: real,
            to: path::absolute(target)?,
        })
    }
}

impl FromStr for Copied {
    type Err = anyhow::Error;

    /// A colon is part of the name if such a file exists.
    fn from_str(text: &str) -> Result<Self> {
        let mut splits = text.match_indices(':').map(|(at, _)| text.split_at(at));
        match splits.rfind(|(from, _)| Path::new(from).exists()) {
            Some((from, to)) if !Path::new(text).exists() => {
                Self::new(from.as_ref(), Some(&to[1..]))
            }
            _ => Self::new(text.as_ref(), None),
        }
        .map_err(|error| anyhow::anyhow!("{error:#}"))
    }
}

/// For `value_parser`: a Debian package's name.
pub fn package(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed),
        "a Debian package's name has only letters, digits and + - ."
    );
    Ok(name)
}

/// Refuses what has no contents to copy, and would block whoever opened it.
pub(super) fn require_plain(path: &Path) -> Result<()> {
    let kind = match fs::symlink_metadata(path)?.file_type() {
        it if it.is_fifo() => "a FIFO",
        it if it.is_socket() => "a socket",
        it if it.is_block_device() || it.is_char_device() => "a device",
        _ => return Ok(()),
    };
    bail!("{} is {kind}; save what it gives in a file", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_land_where_cp_would_put_them() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("a:b"), "").unwrap();
        let to = |suffix| {
            let text = format!("{}/a:b{suffix}", dir.path().display());
            text.parse::<Copied>().map(|copied| copied.to)
        };
        for (suffix, place) in [
            ("", "/root/a:b"),
            (":c", "/root/c"),
            (":/opt/", "/opt/a:b"),
            (":/opt/c:d", "/opt/c:d"),
        ] {
            assert_eq!(to(suffix).unwrap(), Path::new(place));
        }
        assert!(to(":../c").is_err() && to("c").is_err());
    }
}
