//! Keeping other accounts out of LOG_DIR, whose logs and their names hold the jobs' variables.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::process::geteuid;

use super::paths::{SLURM_LOG, STEPS};
use super::store;

const OTHERS: u32 = 0o077;
const OTHERS_WRITE: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// Closes the server's files, however they came to be open. The folder itself is closed too, but
/// one that also holds the user's files only loses the write permission, with which another
/// account could plant an order for the server to run.
pub fn protect(log_dir: &Path) -> Result<()> {
    let folder = log_dir.metadata()?;
    let is_ours = folder.uid() == geteuid().as_raw() && folder.mode() & STICKY == 0;
    ensure!(
        is_ours || folder.mode() & OTHERS_WRITE == 0,
        "other accounts can write in {}; name a folder of your own, and move any {} there",
        log_dir.display(),
        store::DATABASE
    );

    let mut names = BTreeSet::new();
    for entry in fs::read_dir(log_dir)? {
        names.insert(entry?.file_name().to_string_lossy().into_owned());
    }
    let (own, foreign): (Vec<_>, Vec<_>) = names.iter().partition(|name| is_own(name, &names));
    if is_ours {
        let is_shared = !foreign.is_empty();
        let bits = if is_shared { OTHERS_WRITE } else { OTHERS };
        revoke(&log_dir.canonicalize()?, bits)?;
    }
    own.iter()
        .try_for_each(|name| revoke(&log_dir.join(name), OTHERS))
}

fn is_own(name: &str, all: &BTreeSet<String>) -> bool {
    let is_log = store::job_of_log(name).is_some()
        && (name.ends_with(".err") || all.contains(&format!("{name}.err")));
    is_log || [STEPS, SLURM_LOG].contains(&name) || store::is_own_file(name)
}

fn revoke(path: &Path, bits: u32) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if !found.is_symlink() && found.mode() & bits != 0 => {
            fs::set_permissions(path, Permissions::from_mode(found.mode() & !bits))
                .with_context(|| format!("cannot make {} private; check its owner", path.display()))
        }
        _ => Ok(()),
    }
}
