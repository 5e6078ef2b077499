//! Sending home the user's files and their services' logs, however their command ended.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use formats::program::{COLLECTED, WORK_DIR};
use formats::size::{MIB, PAGE};

use super::prepare::{LOG, SERVICE_LOGS};
use crate::sink::Sink;

const CHUNK_BYTES: usize = 256 << 10;
/// The most that is read of a file whose length is not known beforehand.
const GENERATED_LIMIT: u64 = 64 * MIB;

/// Sends all that it can, and then fails if one of `paths` was not there.
pub fn collect(paths: &[String], sink: &mut Sink) -> Result<()> {
    send_service_logs(sink)?;
    let exists = |path: &&String| Path::new(WORK_DIR).join(path).exists();
    let (present, absent): (Vec<_>, Vec<_>) = paths.iter().partition(exists);
    if !present.is_empty() {
        let mut archive = Archive::new(ResultFile::new(COLLECTED, sink));
        for path in present {
            archive.add_named(&Path::new(WORK_DIR).join(path), &member_name(path))?;
        }
        for omission in archive.finish()? {
            sink.warn(omission)?;
        }
    }
    ensure!(absent.is_empty(), "the guest has no {absent:?} to collect");
    Ok(())
}

fn send_service_logs(sink: &mut Sink) -> Result<()> {
    for entry in fs::read_dir(SERVICE_LOGS).into_iter().flatten() {
        let entry = entry?;
        sink.append(LOG, [format!("==> {} <==", entry.file_name().display())])?;
        let mut log = File::open(entry.path())?.take(entry.metadata()?.len());
        let mut file = ResultFile::new(LOG, sink);
        io::copy(&mut log, &mut file)?;
        file.flush()?;
    }
    Ok(())
}

/// As tar names it: without a leading `/`, or anything up to the last `..`.
fn member_name(path: &str) -> PathBuf {
    let mut name = PathBuf::from(".");
    for part in Path::new(path).components() {
        match part {
            Component::Normal(part) => name.push(part),
            Component::ParentDir => name = ".".into(),
            _ => {}
        }
    }
    name
}

struct ResultFile<'a>(&'static str, &'a mut Sink);

impl<'a> ResultFile<'a> {
    fn new(extension: &'static str, sink: &'a mut Sink) -> BufWriter<Self> {
        BufWriter::with_capacity(CHUNK_BYTES, Self(extension, sink))
    }
}

impl Write for ResultFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.1.bytes(self.0, chunk).map_err(io::Error::other)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Archive<W: Write> {
    tar: tar::Builder<W>,
    /// What was left out, and why.
    omissions: Vec<String>,
}

impl<W: Write> Archive<W> {
    fn new(to: W) -> Self {
        let mut tar = tar::Builder::new(to);
        tar.follow_symlinks(false);
        let omissions = Vec::new();
        Self { tar, omissions }
    }

    /// Adds what `path` leads to, even if it is a link.
    fn add_named(&mut self, path: &Path, name: &Path) -> Result<()> {
        let root = fs::canonicalize(path)?;
        self.add(&root, name, &root)
            .with_context(|| format!("cannot collect {}", path.display()))
    }

    fn add(&mut self, path: &Path, name: &Path, root: &Path) -> io::Result<()> {
        let Some(metadata) = self.or_omit(path, path.symlink_metadata()) else {
            return Ok(());
        };
        if metadata.is_symlink() {
            self.add_link(path, name, root)
        } else if metadata.is_dir() {
            self.tar.append_dir(name, path)?;
            let entries = self.or_omit(path, fs::read_dir(path));
            for entry in entries.into_iter().flatten().flatten() {
                self.add(&entry.path(), &name.join(entry.file_name()), root)?;
            }
            Ok(())
        } else if metadata.is_file() {
            self.add_file(path, name, &metadata)
        } else {
            self.omit(path, "it is a FIFO, a socket or a device");
            Ok(())
        }
    }

    /// A link stays a link if it will still lead somewhere at home.
    fn add_link(&mut self, path: &Path, name: &Path, root: &Path) -> io::Result<()> {
        let text = fs::read_link(path)?;
        let target = match fs::canonicalize(path) {
            Ok(target) if text.is_absolute() || !target.starts_with(root) => target,
            _ => return self.tar.append_path_with_name(path, name),
        };
        if target.is_file() {
            return self.add(&target, name, root);
        }
        // Following it could bring in the whole guest, or never end.
        if !target.starts_with(root) {
            self.omit(&target, "only a link to it was found; --collect it by name");
        }
        self.tar.append_path_with_name(path, name)
    }

    fn add_file(&mut self, path: &Path, name: &Path, metadata: &Metadata) -> io::Result<()> {
        // A read of /proc/kmsg, for one, would wait for ever.
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path);
        let Some(mut file) = self.or_omit(path, file) else {
            return Ok(());
        };
        let mut header = tar::Header::new_gnu();
        header.set_metadata(metadata);
        let length = metadata.len();
        if length <= PAGE {
            // Files under /proc and /sys claim to be empty, or one page long.
            let mut contents = Vec::new();
            let read = file.take(GENERATED_LIMIT).read_to_end(&mut contents);
            match self.or_omit(path, read).map(|length| length as u64) {
                None => {}
                Some(GENERATED_LIMIT) => self.omit(path, "it goes on past 64 MiB; copy it first"),
                Some(length) => {
                    header.set_size(length);
                    self.tar.append_data(&mut header, name, &contents[..])?;
                }
            }
            Ok(())
        } else if metadata.blocks() * 512 < length / 2 {
            // This keeps the holes.
            self.tar.append_file(name, &mut file)
        } else {
            // A service may be changing its length.
            let contents = file.chain(io::repeat(0)).take(length);
            self.tar.append_data(&mut header, name, contents)
        }
    }

    fn or_omit<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        result.inspect_err(|error| self.omit(path, error)).ok()
    }

    fn omit(&mut self, path: &Path, why: impl std::fmt::Display) {
        const MOST_OMISSIONS: usize = 20;

        if self.omissions.len() < MOST_OMISSIONS {
            let path = path.display();
            self.omissions
                .push(format!("{path} is not collected: {why}"));
        }
    }

    fn finish(self) -> io::Result<Vec<String>> {
        self.tar.into_inner()?.flush()?;
        Ok(self.omissions)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn contents_come_home_and_not_links_to_them() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name| dir.path().join(name);
        fs::create_dir(at("results")).unwrap();
        fs::write(at("elsewhere"), "far").unwrap();
        fs::write(at("results/near"), "near").unwrap();
        File::create(at("results/sparse"))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();
        for (target, link) in [
            ("results", "named"),
            ("near", "results/inner"),
            ("../elsewhere", "results/outer"),
            ("/usr", "results/folder"),
        ] {
            symlink(target, at(link)).unwrap();
        }

        let mut bytes = Vec::new();
        let mut archive = Archive::new(&mut bytes);
        for (path, name) in [
            (at("named"), "../named"),
            ("/proc/version".into(), "/version"),
        ] {
            archive.add_named(&path, &member_name(name)).unwrap();
        }
        let omissions = archive.finish().unwrap();
        assert!(matches!(&omissions[..], [one] if one.starts_with("/usr is not collected")));
        assert!(bytes.len() < 1 << 20);

        let home = tempfile::tempdir().unwrap();
        tar::Archive::new(&bytes[..]).unpack(&home).unwrap();
        let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
        assert_eq!([read("named/inner"), read("named/outer")], ["near", "far"]);
        assert!(home.path().join("named/inner").is_symlink());
        assert!(read("version").starts_with("Linux"));
    }
}
