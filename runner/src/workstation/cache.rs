//! Things that are slow to build, kept under `$XDG_CACHE_HOME/0sim` by a hash of their inputs.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::ui::Step;
use crate::wait::{self, Attempt, Deadline};

const LOCK_LIMIT: Duration = Duration::from_secs(4 * 3600);
const UNREMARKABLE_WAIT: Duration = Duration::from_secs(2);

/// A short name for a list of inputs.
pub fn fingerprint(inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for input in inputs {
        hash.update(input.as_ref().len().to_le_bytes());
        hash.update(input);
    }
    format!("{:.12x}", hash.finalize())
}

/// The cache's folder for one kind of thing.
pub fn shelf(kind: &str) -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("no cache folder; set HOME or XDG_CACHE_HOME")?;
    let shelf = cache.join("0sim").join(kind);
    fs::create_dir_all(&shelf).with_context(|| format!("cannot create {}", shelf.display()))?;
    Ok(shelf)
}

/// Returns the folder `kind/key`, having `build` fill it first if it is absent.
///
/// It is built aside and renamed, so a folder that exists is whole.
pub fn entry(kind: &str, key: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = shelf(kind)?.join(key);
    let _lock = lock(&entry)?;
    if !entry.exists() {
        let partial = entry.with_added_extension("partial");
        empty_dir(&partial)?;
        // What a failed build leaves may be the very thing that filled the disk.
        build(&partial).inspect_err(|_| _ = fs::remove_dir_all(&partial))?;
        fs::rename(&partial, &entry)?;
    }
    Ok(entry)
}

/// Keeps other runners and threads away from `path` until the returned file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let name = lock_file(path);
    let file = File::create(&name).with_context(|| format!("cannot write {}", name.display()))?;
    let what = format!("other work to finish with {}", path.display());
    let (mut waiting, silence) = (None, Deadline::after(UNREMARKABLE_WAIT));
    wait::until(&what, LOCK_LIMIT, || match file.try_lock() {
        Ok(()) => Ok(Attempt::Ready(())),
        Err(TryLockError::Error(error)) => Err(error.into()),
        Err(busy) => {
            if silence.has_passed() {
                waiting.get_or_insert_with(|| Step::start(format_args!("Waiting for {what}")));
            }
            Ok(Attempt::NotYet(busy.into()))
        }
    })?;
    Ok(file)
}

fn lock_file(path: &Path) -> PathBuf {
    let is_partial = path.extension() == Some("partial".as_ref());
    if is_partial {
        path.with_extension("lock")
    } else {
        path.with_added_extension("lock")
    }
}

/// Each use makes the lock's file anew.
pub fn unused_for(entry: &Path) -> Result<Duration> {
    let metadata = lock_file(entry).metadata().or_else(|_| entry.metadata())?;
    Ok(metadata.modified()?.elapsed().unwrap_or_default())
}

/// Whether `file` exists, and was written less than `age` ago.
pub fn is_younger(file: &Path, age: Duration) -> bool {
    let written = file.metadata().and_then(|file| file.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed < age))
}

/// Removes an entry, unless another runner has it locked.
pub fn remove(entry: &Path) -> Result<bool> {
    let lock = File::options()
        .create(true)
        .append(true)
        .open(lock_file(entry))?;
    if lock.try_lock().is_err() {
        return Ok(false);
    }
    // Half of one must never pass for the whole.
    let partial = lock_file(entry).with_extension("partial");
    if partial != entry {
        empty_dir(&partial)?;
        fs::rename(entry, &partial)?;
    }
    fs::remove_dir_all(&partial).with_context(|| format!("cannot remove {}", partial.display()))?;
    Ok(true)
}

pub fn empty_dir(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir).with_context(|| format!("cannot clear {}", dir.display()))?;
    }
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprints_see_where_inputs_end() {
        assert_ne!(fingerprint(["ab", "c"]), fingerprint(["a", "bc"]));
        assert_eq!(fingerprint(["ab", "c"]).len(), 12);
    }
}
