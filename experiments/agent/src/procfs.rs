//! Reading and setting the kernel's files.

use std::fmt::Display;
use std::fs;

use anyhow::{Context, Result, ensure};
use formats::kernel;
pub use formats::procfs::{Stats, read};

pub fn set(path: &str, value: impl Display) -> Result<()> {
    fs::write(path, format!("{value}\n")).with_context(|| format!("cannot set {path} to {value}"))
}

/// For a setting that reads back as it was written. The kernel may round or ignore a value.
pub fn set_and_check(path: &str, value: &str) -> Result<()> {
    set(path, value)?;
    let text = read(path)?;
    ensure!(
        kernel::setting_holds(&text, value),
        "{path} was set to {value}, but is {}",
        text.trim()
    );
    Ok(())
}

pub fn number(path: &str) -> Result<u64> {
    Ok(read(path)?.trim().parse()?)
}

/// A file that the guest series adds.
pub fn study(name: &str) -> Result<Stats> {
    Stats::read(&format!("/proc/mm_study/{name}"))
        .context("the guest's kernel is not instrumented; add `--kernel instrumented`")
}
