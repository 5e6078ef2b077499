//! Lines of a name and a value, as in `/proc/meminfo`.

use std::fmt::Display;
use std::fs;

use anyhow::{Context, Result, ensure};
use formats::kernel;
use formats::size::KIB;

pub struct Stats {
    source: String,
    pub text: String,
}

impl Stats {
    pub fn new(source: &str, text: String) -> Stats {
        let source = source.into();
        Stats { source, text }
    }

    pub fn read(path: &str) -> Result<Stats> {
        Ok(Stats::new(path, read(path)?))
    }

    pub fn status(pid: impl Display) -> Result<Stats> {
        Stats::read(&format!("/proc/{pid}/status"))
    }

    pub fn meminfo() -> Result<Stats> {
        Stats::read("/proc/meminfo")
    }

    pub fn vmstat() -> Result<Stats> {
        Stats::read("/proc/vmstat")
    }

    pub fn word(&self, name: &str) -> Result<&str> {
        (self.text.lines())
            .find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' ']))
            .with_context(|| format!("{} has no {name}", self.source))
    }

    /// A counter, in bytes if it has a unit.
    pub fn get(&self, name: &str) -> Result<u64> {
        let value = self.word(name)?;
        let (number, unit) = (value.strip_suffix("kB")).map_or((value, 1), |number| (number, KIB));
        Ok(number.trim().parse::<u64>()? * unit)
    }
}

pub fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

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
        .context("the guest's kernel is not instrumented; `runner setup00001` installs one that is")
}
