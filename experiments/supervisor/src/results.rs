//! A run's files in the user's `vm_shared/results`, written as the data arrives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, mem, thread};

use anyhow::{Context, Result, ensure};
use formats::paths::RESULTS;
use formats::summary::{self, Summary};
use serde::{Deserialize, Serialize};

const DRAFT: &str = "draft";
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    dir: PathBuf,
    pub uid: u32,
    gid: u32,
}

impl Destination {
    /// The results folder of whoever ran sudo; SSH starts a command in their home.
    pub fn of_caller() -> Result<Destination> {
        let id = |name, own| env::var(name).map_or(Ok(own), |id| id.parse());
        Ok(Destination {
            dir: env::current_dir()?.join(RESULTS),
            uid: id("SUDO_UID", rustix::process::getuid().as_raw())?,
            gid: id("SUDO_GID", rustix::process::getgid().as_raw())?,
        })
    }

    /// Acts as the user, so that the files are theirs and a home on NFS lets us in.
    fn as_owner<T>(&self, action: impl FnOnce() -> io::Result<T>) -> Result<T> {
        // SAFETY: these calls take integers, and change only this thread's credentials.
        let switch = |uid, gid| unsafe {
            let old_gid = libc::setfsgid(gid);
            (libc::setfsuid(uid).cast_unsigned(), old_gid.cast_unsigned())
        };
        let (uid, gid) = switch(self.uid, self.gid);
        let result = action();
        switch(uid, gid);
        result.with_context(|| format!("cannot write results in {}", self.dir.display()))
    }
}

pub struct Results {
    destination: Destination,
    stem: String,
    open: BTreeMap<String, Arc<File>>,
    /// Those of `open` that have grown since they were last synced.
    dirty: Arc<Mutex<BTreeMap<String, Arc<File>>>>,
    headers: BTreeMap<String, Vec<u8>>,
}

impl Results {
    pub fn new(destination: Destination, stem: &str) -> Result<Results> {
        destination.as_owner(|| fs::create_dir_all(&destination.dir))?;
        Ok(Results {
            destination,
            stem: stem.into(),
            open: BTreeMap::new(),
            dirty: Arc::default(),
            headers: BTreeMap::new(),
        })
    }

    /// Bounds what a loss of power can take, without making the guest wait for the disk.
    pub fn sync_in_background(&self) {
        let dirty = Arc::clone(&self.dirty);
        thread::spawn(move || {
            loop {
                thread::sleep(SYNC_INTERVAL);
                let files = mem::take(&mut *dirty.lock().expect("a panic ends the supervisor"));
                for file in files.values() {
                    // Through another description, so that `close` too hears of an error.
                    let again = File::open(format!("/proc/self/fd/{}", file.as_raw_fd()));
                    let _ = again.as_ref().unwrap_or(file).sync_data();
                }
            }
        });
    }

    pub fn append(&mut self, extension: &str, bytes: &[u8]) -> Result<()> {
        if !self.open.contains_key(extension) {
            let path = self.path(extension)?;
            let open = || File::options().create(true).append(true).open(path);
            let file = self.destination.as_owner(open)?;
            self.open.insert(extension.into(), file.into());
        }
        let file = &self.open[extension];
        let written = (&**file).write_all(bytes);
        let mut dirty = self.dirty.lock().expect("a panic ends the supervisor");
        dirty.insert(extension.into(), Arc::clone(file));
        written
            .with_context(|| format!("cannot write results in {}", self.destination.dir.display()))
    }

    /// Sets what [`Results::close`] will put at the top of a file.
    pub fn set_header(&mut self, extension: &str, header: Vec<u8>) -> Result<()> {
        self.headers.insert(extension.into(), header);
        self.append(extension, &[])
    }

    pub fn write(&self, extension: &str, mut contents: impl Read) -> Result<()> {
        let (draft, path) = (self.path(DRAFT)?, self.path(extension)?);
        self.destination.as_owner(|| {
            let mut file = File::create(&draft)?;
            io::copy(&mut contents, &mut file)
                .and_then(|_| file.sync_all())
                .and_then(|()| fs::rename(&draft, path))
                .inspect_err(|_| _ = fs::remove_file(&draft))
        })
    }

    /// Completes the data files.
    pub fn close(&mut self) -> Result<()> {
        mem::take(&mut self.open)
            .values()
            .try_for_each(|file| file.sync_all())?;
        for (extension, header) in mem::take(&mut self.headers) {
            let path = self.path(&extension)?;
            let body = self.destination.as_owner(|| File::open(path))?;
            self.write(&extension, header.as_slice().chain(body))?;
        }
        Ok(())
    }

    /// Lists the run's files in the summary, and writes it.
    pub fn write_summary(&self, summary: &mut Summary) -> Result<()> {
        let prefix = format!("{}.", self.stem);
        let dir = &self.destination.dir;
        let entries = self.destination.as_owner(|| fs::read_dir(dir))?;
        let extension =
            |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_prefix(&prefix)?.into());
        let is_data = |it: &String| it != DRAFT && it != summary::EXTENSION;
        summary.files = entries.flatten().filter_map(extension).collect();
        summary.files.retain(is_data);
        summary.files.sort();

        // Last, so that a copy of the summary shows that the other copies are whole.
        summary.files.push(summary::EXTENSION.into());
        let json = serde_json::to_string_pretty(summary)? + "\n";
        let written = self.write(summary::EXTENSION, json.as_bytes());
        written.inspect_err(|_| _ = summary.files.pop())
    }

    /// The extension comes from the guest, so it is not trusted to stay in the folder.
    fn path(&self, extension: &str) -> Result<PathBuf> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        ensure!(
            extension.chars().all(is_plain),
            "{extension:?} is not a file's extension"
        );
        let name = format!("{}.{extension}", self.stem);
        Ok(self.destination.dir.join(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_header_goes_above_the_data() {
        let dir = tempfile::tempdir().unwrap();
        let (uid, gid) = (
            rustix::process::getuid().as_raw(),
            rustix::process::getgid().as_raw(),
        );
        let mut results = Results::new(
            Destination {
                dir: dir.path().into(),
                uid,
                gid,
            },
            "run",
        )
        .unwrap();
        for (header, line) in [("Last: 1\n", "1\n"), ("Last: 2\n", "2\n")] {
            results.append("out", line.as_bytes()).unwrap();
            results.set_header("out", header.into()).unwrap();
        }
        assert!(results.append("/../out", b"").is_err());
        results.close().unwrap();
        assert_eq!(
            fs::read_to_string(dir.path().join("run.out")).unwrap(),
            "Last: 2\n1\n2\n"
        );

        let mut summary = Summary::default();
        results.write_summary(&mut summary).unwrap();
        assert_eq!(summary.files, ["out", "json"]);
    }
}
