//! A local file that appears whole or not at all, however the runner ends.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
use tempfile::{Builder, TempPath};

/// Less the umask.
const MODE: u32 = 0o666;

pub struct Draft<'a> {
    pub file: File,
    path: &'a Path,
    /// Only on a file system that has no nameless files, such as NFS.
    name: Option<TempPath>,
}

impl<'a> Draft<'a> {
    pub fn of(path: &'a Path) -> io::Result<Self> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let (file, name) = match open(folder(path), flags, Mode::from_raw_mode(MODE)) {
            Ok(file) => (file.into(), None),
            Err(_) => {
                let (file, name) = visible().tempfile_in(folder(path))?.into_parts();
                (file, Some(name))
            }
        };
        Ok(Self { file, path, name })
    }

    /// Replaces whatever is at the path.
    pub fn finish(self) -> io::Result<()> {
        self.file.sync_all()?;
        let nameless = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &nameless, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let name = match self.name {
            Some(name) => name,
            // A link cannot replace a file, but a rename can.
            None => visible().make_in(folder(self.path), link)?.into_temp_path(),
        };
        Ok(name.persist(self.path)?)
    }
}

fn folder(path: &Path) -> &Path {
    let parent = path.parent().filter(|dir| !dir.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// A draft that outlives a killed runner must not fill the disk unseen.
fn visible() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix("partial-");
    builder.permissions(Permissions::from_mode(MODE));
    builder
}
