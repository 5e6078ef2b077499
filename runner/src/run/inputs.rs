//! What the user brings to a guest: files, packages and a kernel.

use std::fs;
use std::io::BufWriter;
use std::os::unix::fs::FileTypeExt;
use std::path::{self, Component, Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use formats::job::Job;
use formats::paths;
use formats::program::WORK_DIR;
use formats::workload::Workload;
use serde::Serialize;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::settings::Settings;
use crate::error::usage;
use crate::kernel::{Kernel, Recipe, Source};
use crate::remote::Host;
use crate::setup::guest::Disk;
use crate::ui;

const MODULES: &str = "/run/modules.tar";
const INSTALL_MODULES: &str = "mkdir -p /lib/modules; tar -xf $1 -C /lib/modules; rm $1; depmod";

#[derive(Clone, Debug, Serialize)]
pub struct Copied {
    from: PathBuf,
    /// Absolute.
    to: PathBuf,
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

/// For `value_parser`: a kernel's image or source tree.
pub fn kernel(text: &str) -> Result<PathBuf> {
    let path = fs::canonicalize(text);
    let path = path.map_err(|error| anyhow::anyhow!("cannot read {text}: {error}"))?;
    require_plain(&path)?;
    ensure!(
        formats::kernel::is_image(&path) || path.join("Kbuild").exists(),
        "{text} is neither a bzImage, such as arch/x86/boot/bzImage, nor the top of a source tree"
    );
    Ok(path)
}

/// Refuses what has no contents to copy, and would block whoever opened it.
fn require_plain(path: &Path) -> Result<()> {
    let kind = match fs::symlink_metadata(path)?.file_type() {
        it if it.is_fifo() => "a FIFO",
        it if it.is_socket() => "a socket",
        it if it.is_block_device() || it.is_char_device() => "a device",
        _ => return Ok(()),
    };
    bail!("{} is {kind}; save what it gives in a file", path.display())
}

/// Builds what has to be built, sends it to the host, and tells `job` where it is.
pub fn supply(settings: &Settings, host: &Host, job: &mut Job) -> Result<()> {
    let guest = job.guest.as_mut().expect("the design has a guest");
    let boots = guest.outfit.restore.is_none();
    if boots && !settings.packages.is_empty() {
        let disk = Disk::with_packages(&settings.packages)?;
        guest.outfit.disk = Some(disk.install(host)?);
    }

    let uploads = paths::uploads(&job.stem);
    let mut copy = settings.copy.clone();
    if let Some(mut image) = settings.kernel.clone().filter(|_| boots) {
        if image.is_dir() {
            let kernel = build(&image, settings.kernel_config.as_deref())?;
            image = kernel.image();
            copy.push(Copied::new(&kernel.modules(), Some(MODULES))?);
            if let Some(Workload::Prepare(prepare)) = &mut job.warmup {
                let step = ["sh", "-ec", INSTALL_MODULES, "sh", MODULES];
                prepare.steps.insert(0, step.map(String::from).into());
            }
        }
        let on_host = guest.kernel.image.insert(format!("{uploads}/bzImage"));
        host.upload_as_root(&image, on_host)?;
    }
    send(&copy, host, job)
}

/// Puts the files among the run's uploads, and tells its guest, if it has one.
pub fn send(copy: &[Copied], host: &Host, job: &mut Job) -> Result<()> {
    if copy.is_empty() {
        return Ok(());
    }
    let on_host = format!("{}/{}", paths::uploads(&job.stem), paths::UPLOADED_FILES);
    if let Some(guest) = &mut job.guest {
        guest.outfit.inputs = Some(on_host.clone());
    }
    ui::step("Sending files", |_| {
        host.upload_as_root(archive(copy)?.path(), &on_host)
    })
}

fn build(tree: &Path, fragment: Option<&Path>) -> Result<Kernel> {
    let read = |path: &Path| {
        fs::read_to_string(path)
            .map_err(|e| usage(format_args!("cannot read {}: {e}", path.display())))
    };
    let options = fragment.map(read).transpose()?.unwrap_or_default();
    Recipe::custom(Source::named(tree)?, false, &options)?.build()
}

fn archive(copy: &[Copied]) -> Result<NamedTempFile> {
    let archive = NamedTempFile::new()?;
    let mut files = tar::Builder::new(BufWriter::new(archive.as_file()));
    files.follow_symlinks(false);
    for Copied { from, to } in copy {
        let name = Path::new(".").join(to.strip_prefix("/")?);
        let added = match from.is_dir() {
            true => files.append_dir_all(name, from),
            false => files.append_path_with_name(from, name),
        };
        added.map_err(|error| usage(format_args!("cannot copy {}: {error}", from.display())))?;
    }
    files
        .into_inner()?
        .into_inner()
        .map_err(|e| e.into_error())?;
    Ok(archive)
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
