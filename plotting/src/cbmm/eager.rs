//! An `.eagerprofile`: the runs of pages that a process was seen to use.

use std::path::Path;

use anyhow::{Context, Result};

use crate::cbmm::number::{addresses, hex};
use crate::cbmm::{Addresses, HUGE_PAGE};
use crate::text;

pub fn load(path: &Path) -> Result<Vec<Addresses>> {
    text::load(path, parse)
}

/// Reads the ranges of pages that were used. As in the published profiles, a range stops before its
/// last page and a lone page grows to 2 MiB.
fn parse(text: &str) -> Result<Vec<Addresses>> {
    let mut runs = Vec::new();
    text::each_line(text.as_bytes(), |line, _| {
        let run = match line.split_once('-') {
            _ if line.starts_with("Total:") => return Ok(()),
            Some((first, last)) => addresses(first.trim(), last.trim()),
            None => hex(line).map(|page| page..page.saturating_add(HUGE_PAGE)),
        };
        runs.push(run.context("an .eagerprofile has START - LASTPAGE, or PAGE")?);
        Ok(())
    })?;
    Ok(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_lone_pages_follow_the_progress_lines() {
        let runs = parse("Total: 3 - 4 pages\n400000\n7F0000 - 7FA000\n").unwrap();
        assert_eq!(runs, [0x400000..0x600000, 0x7f0000..0x7fa000]);
        assert!(parse("7FA000 - 7F0000").is_err());
    }
}
