//! Lines of a name and a value, as in `/proc/meminfo`.

use std::fmt::Display;
use std::fs;

use anyhow::{Context, Result};

use crate::size::KIB;

#[derive(Default)]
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

    /// For a counter that the kernel may not keep.
    pub fn or_zero(&self, name: &str) -> u64 {
        self.get(name).unwrap_or(0)
    }
}

pub fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_whole() {
        let stats = Stats::new("it", "Zswapped:  8 kB\nZswap:\t 2 kB\npswpout 7\n".into());
        let values = ["Zswap", "Zswapped", "pswpout", "Absent"].map(|name| stats.or_zero(name));
        assert_eq!(values, [2048, 8192, 7, 0]);
        assert!(stats.get("Absent").is_err());
    }
}
