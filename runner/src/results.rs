//! Where results go on the workstation.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::error::usage;
use crate::ui;
use crate::workstation::draft::Draft;

pub const DEFAULT_DIR: &str = "results";

#[derive(Clone, Debug, PartialEq, clap::Args)]
pub struct ResultsDir {
    /// Where to copy the results.
    #[arg(long = "results_dir", value_name = "DIR", default_value = DEFAULT_DIR)]
    pub results_dir: PathBuf,
}

impl Default for ResultsDir {
    fn default() -> Self {
        let results_dir = DEFAULT_DIR.into();
        Self { results_dir }
    }
}

/// Finds out now, not after a run, whether results can be saved in `dir`.
pub fn prepare_dir(dir: &Path) -> Result<()> {
    let trial = fs::create_dir_all(dir).and_then(|()| tempfile::tempfile_in(dir));
    trial.map(drop).map_err(|error| {
        let dir = dir.display();
        usage(format_args!(
            "cannot write in {dir}: {error}; choose another --results_dir"
        ))
    })
}

/// For `value_parser`: the name of a report.
pub fn report_name(text: &str) -> Result<PathBuf> {
    let is_page = has_extension(text.as_ref(), "html") || has_extension(text.as_ref(), "htm");
    ensure!(is_page, "the name must end in .html");
    Ok(text.into())
}

pub fn save_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    save(path, |file| Ok(file.write_all(bytes)?))
}

pub fn save_report(html: &str, path: &Path) -> Result<()> {
    save_bytes(path, html.as_bytes()).map_err(usage)?;
    ui::note(format_args!("Report: {}", path.display()));
    Ok(())
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    (path.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Has `write` fill a file, which replaces any at `path` only once it is whole.
pub fn save<T>(path: &Path, write: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    // Such as /dev/stdout, which must not be replaced.
    if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return write(&mut File::create(path).with_context(cannot_write)?);
    }
    let dir = path.parent().with_context(cannot_write)?;
    fs::create_dir_all(dir).with_context(cannot_write)?;
    let mut draft = Draft::of(path).with_context(cannot_write)?;
    let value = write(&mut draft.file)?;
    draft.finish().with_context(cannot_write)?;
    Ok(value)
}
