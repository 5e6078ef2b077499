//! Dumps of `/proc/PID/smaps`, one after another.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use crate::cbmm::{Addresses, HUGE_PAGE, number};
use crate::text::{each_line, quoted};

/// Twice the mappings that Linux allows a process by default.
const MOST_RANGES: usize = 1 << 17;

struct Mapping {
    range: Addresses,
    is_private: bool,
    name: String,
    usage: Usage,
}

/// Addresses that were privately mapped at some time, with no gap between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Addresses,
    pub names: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub anonymous_kb: u64,
    pub huge_kb: u64,
}

/// The regions that the dumps show, in order of address.
pub fn regions(dumps: impl BufRead) -> Result<Vec<Region>> {
    let mut by_start = BTreeMap::<u64, Region>::new();
    each_mapping(dumps, |mapping| {
        if !mapping.is_private {
            return Ok(());
        }
        let mut range = mapping.range;
        let mut names = BTreeSet::from_iter(Some(mapping.name).filter(|name| !name.is_empty()));
        while let Some((&start, known)) = by_start.range_mut(..=range.end).next_back()
            && meet(&known.range, &range)
        {
            range = hull(&known.range, &range);
            known.names.extend(names);
            names = std::mem::take(&mut known.names);
            by_start.remove(&start);
        }
        by_start.insert(range.start, Region { range, names });
        within_limit(by_start.len())
    })?;
    Ok(by_start.into_values().collect())
}

/// The sum of each range's peaks. A mapping belongs to the first range that it overlaps or touches.
pub fn peak_usage(dumps: impl BufRead) -> Result<Usage> {
    let mut peaks = Vec::<(Addresses, Usage)>::new();
    each_mapping(dumps, |Mapping { range, usage, .. }| {
        match peaks.iter_mut().find(|(known, _)| meet(known, &range)) {
            Some((known, peak)) => {
                (*known, *peak) = (hull(known, &range), peak.combine(usage, u64::max));
            }
            None => peaks.push((range, usage)),
        }
        within_limit(peaks.len())
    })?;
    let add = |sum: Usage, (_, peak)| sum.combine(peak, u64::saturating_add);
    Ok(peaks.into_iter().fold(Usage::default(), add))
}

impl Usage {
    /// The share of anonymous memory that is in huge pages.
    pub fn efficiency(self) -> Result<f64> {
        ensure!(
            self.anonymous_kb > 0,
            "no dump shows anonymous memory, so there is no ratio; sample a longer run"
        );
        Ok(self.huge_kb as f64 / self.anonymous_kb as f64)
    }

    fn combine(self, other: Self, how: fn(u64, u64) -> u64) -> Self {
        Self {
            anonymous_kb: how(self.anonymous_kb, other.anonymous_kb),
            huge_kb: how(self.huge_kb, other.huge_kb),
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Addresses { start, end } = self.range;
        let huge_pages = (end - start) / HUGE_PAGE;
        write!(f, "{start:#x} {end:#x} {huge_pages} {:?}", self.names)
    }
}

fn each_mapping(dumps: impl BufRead, mut visit: impl FnMut(Mapping) -> Result<()>) -> Result<()> {
    let mut current = None;
    each_line(dumps, |line, _| {
        if let Some(next) = header(line) {
            return current.replace(next).map_or(Ok(()), &mut visit);
        }
        let (field, size) = match (&mut current, line.split_once(':')) {
            (Some(it), Some(("Anonymous", size))) => (&mut it.usage.anonymous_kb, size),
            (Some(it), Some(("AnonHugePages", size))) => (&mut it.usage.huge_kb, size),
            _ => return Ok(()),
        };
        let kb = (size.strip_suffix("kB")).and_then(|kb| kb.trim().parse().ok());
        *field = kb.with_context(|| format!("{} is cut short; remove it", quoted(line)))?;
        Ok(())
    })?;
    visit(current.context("there are no mappings; give the .smaps of a run with --smaps_periodic")?)
}

/// Parses a line of `START-END PERMISSIONS OFFSET DEVICE INODE NAME`.
fn header(line: &str) -> Option<Mapping> {
    let mut words = line.split_whitespace();
    let (start, end) = words.next()?.split_once('-')?;
    Some(Mapping {
        range: number::addresses(start, end).ok()?,
        is_private: words.next()?.ends_with('p'),
        name: words.skip(3).collect::<Vec<_>>().join(" "),
        usage: Usage::default(),
    })
}

fn meet(a: &Addresses, b: &Addresses) -> bool {
    a.start <= b.end && b.start <= a.end
}

fn hull(a: &Addresses, b: &Addresses) -> Addresses {
    a.start.min(b.start)..a.end.max(b.end)
}

fn within_limit(ranges: usize) -> Result<()> {
    ensure!(
        ranges <= MOST_RANGES,
        "there are over {MOST_RANGES} separate ranges; give fewer dumps"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMPS: &str = "none
00400000-00600000 r-xp 00000000 103:02 77    /opt/my tool
Anonymous:             8 kB
00a00000-00c00000 rw-p 00000000 00:00 0      [heap]
Anonymous:          2048 kB
AnonHugePages:      2048 kB
7f0000000000-7f0000200000 rw-s 00000000 00:01 5    /dev/zero (deleted)
Anonymous:             0 kB
AnonHugePages:         0 kB
00600000-00800000 rw-p 00000000 00:00 0
00a00000-01000000 rw-p 00000000 00:00 0      [heap]
Anonymous:          4088 kB
AnonHugePages:         0 kB
";

    #[test]
    fn private_mappings_that_meet_are_merged() {
        let lines = |dumps: &str| {
            (regions(dumps.as_bytes()).unwrap().iter())
                .map(Region::to_string)
                .collect::<Vec<_>>()
        };
        let apart = [
            r#"0x400000 0x800000 2 {"/opt/my tool"}"#,
            r#"0xa00000 0x1000000 3 {"[heap]"}"#,
        ];
        assert_eq!(lines(DUMPS), apart);
        assert_eq!(
            lines(&format!("{DUMPS}00800000-00a00000 ---p 0 00:00 0")),
            [r#"0x400000 0x1000000 6 {"/opt/my tool", "[heap]"}"#]
        );
    }

    #[test]
    fn peaks_are_kept_apart_and_the_last_mapping_counts() {
        let usage = peak_usage(DUMPS.as_bytes()).unwrap();
        assert_eq!((usage.anonymous_kb, usage.huge_kb), (4096, 2048));
        assert_eq!(usage.efficiency().unwrap(), 0.5);
    }

    #[test]
    fn nothing_to_measure_is_an_error() {
        assert!(peak_usage(&b"none\nnone\n"[..]).is_err());
        assert!(Usage::default().efficiency().is_err());
    }
}
