//! The kernel's trace of slow page faults, and its counts of the fast ones.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::cbmm::latency::Latencies;
use crate::cbmm::number::hex;
use crate::text::{self, quoted};

/// The names of a fault's flags, by bit.
const FLAGS: [&str; 25] = [
    "HUGE_PAGE",
    "VERY_HUGE_PAGE",
    "BADGER_TRAP",
    "WP",
    "EXEC",
    "NUMA",
    "SWAP",
    "NOT_ANON",
    "NOT_ANON_READ",
    "NOT_ANON_COW",
    "NOT_ANON_SHARED",
    "ZERO",
    "HUGE_ALLOC_FAILED",
    "HUGE_SPLIT",
    "HUGE_PROMOTION",
    "HUGE_PROMOTION_FAILED",
    "HUGE_COPY",
    "CLEARED_MEM",
    "ALLOC_FALLBACK",
    "ALLOC_FALLBACK_RETRY",
    "ALLOC_FALLBACK_RECLAIM",
    "ALLOC_FALLBACK_COMPACT",
    "ALLOC_PREZEROED",
    "ALLOC_NODE_RECLAIM",
    "OTHER",
];
const OTHER: u64 = 1 << 24;
const RECORD_BYTES: usize = 64;
/// Categories are limited because each costs a histogram.
const MOST_CATEGORIES: usize = 1024;

/// Latencies in cycles, for each set of flags.
#[derive(Debug, Default)]
pub struct Trace {
    by_flags: BTreeMap<u64, Latencies>,
    /// Faults that moved to a processor whose clock was behind. They have no latency.
    pub ended_before_start: u64,
}

/// Which faults are wanted, and in which categories.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Grouping {
    /// Leave out faults that have a flag with this in its name. It may be repeated.
    #[arg(long, value_name = "TEXT")]
    pub exclude: Vec<String>,
    /// Put all faults in one category, `none`.
    #[arg(long)]
    pub combined: bool,
    /// Pool the categories that have at most N faults, as `OTHER`.
    #[arg(long, value_name = "N")]
    pub other_category: Option<u64>,
}

impl Trace {
    /// `rejected` is the file of faults under a threshold, at which they are entered.
    pub fn load(path: &Path, rejected: Option<(PathBuf, u64)>) -> Result<Self> {
        let mut trace = Self::default();
        text::stream(path, |records| trace.add_records(records))?;
        if let Some((path, threshold)) = rejected {
            text::stream(&path, |counts| trace.add_rejected(counts, threshold))?;
        }
        Ok(trace)
    }

    fn add_records(&mut self, mut records: impl BufRead) -> Result<()> {
        let (mut record, mut number) = ([0; RECORD_BYTES], 0u64);
        while !records.fill_buf()?.is_empty() {
            number += 1;
            records.read_exact(&mut record).with_context(|| {
                format!("record {number} is cut short; give a whole .pftrace, of 64-byte records")
            })?;
            let [flags, start, end] =
                [0, 1, 2].map(|at| u64::from_le_bytes(record.as_chunks().0[at]));
            let is_timed = end >= start;
            self.ended_before_start += u64::from(!is_timed);
            (self.add(flags, end.saturating_sub(start), is_timed.into()))
                .with_context(|| format!("record {number}"))?;
        }
        Ok(())
    }

    fn add_rejected(&mut self, counts: impl BufRead, threshold: u64) -> Result<()> {
        text::each_line(counts, |line, _| {
            for word in line.trim_end_matches('\0').split_whitespace() {
                let pair = word.split_once(':');
                let pair = pair.and_then(|(flags, n)| Some((hex(flags).ok()?, n.parse().ok()?)));
                let (flags, count) = pair.with_context(|| {
                    format!("{} is not HEXFLAGS:COUNT; give a .rejected", quoted(word))
                })?;
                self.add(flags, threshold, count)?;
            }
            Ok(())
        })
    }

    fn add(&mut self, flags: u64, cycles: u64, count: u64) -> Result<()> {
        ensure!(
            flags >> FLAGS.len() == 0,
            "{flags:#x} are not the flags of a fault; give a .pftrace"
        );
        ensure!(
            self.by_flags.len() < MOST_CATEGORIES || self.by_flags.contains_key(&flags),
            "there are over {MOST_CATEGORIES} sets of flags; give a .pftrace"
        );
        let latencies = self.by_flags.entry(flags).or_default();
        latencies.record(cycles, count)
    }

    /// Named by their flags, with the rarest first. There is at least one.
    pub fn categories(&self, grouping: &Grouping) -> Result<Vec<(String, Latencies)>> {
        let excluded = grouping.exclude.iter().map(|text| flags_containing(text));
        let excluded = excluded.process_results(|each| each.fold(0, |all, one| all | one))?;
        let mut pooled = BTreeMap::<u64, Latencies>::new();
        for (&flags, latencies) in &self.by_flags {
            let category = match grouping.other_category {
                _ if flags & excluded != 0 || latencies.count() == 0 => continue,
                _ if grouping.combined => 0,
                Some(most) if latencies.count() <= most => OTHER,
                _ => flags,
            };
            pooled.entry(category).or_default().absorb(latencies);
        }
        ensure!(
            !pooled.is_empty(),
            "there are no faults; add the .rejected file and its threshold, or exclude less"
        );
        let categories = pooled.into_iter().map(|(key, faults)| (name(key), faults));
        Ok(categories.sorted_by_key(|it| it.1.count()).collect())
    }
}

fn named_bits() -> impl Iterator<Item = (u64, &'static str)> {
    (FLAGS.into_iter().enumerate()).map(|(bit, name)| (1 << bit, name))
}

fn flags_containing(text: &str) -> Result<u64> {
    let matching = named_bits().filter(|(_, name)| name.contains(&text.to_uppercase()));
    let flags = matching.map(|(bit, _)| bit).sum();
    let (text, all) = (quoted(text), FLAGS.join(" "));
    ensure!(flags != 0, "no flag has {text} in its name; they are {all}");
    Ok(flags)
}

fn name(flags: u64) -> String {
    let set = named_bits().filter(|(bit, _)| flags & bit != 0);
    match flags {
        0 => "none".into(),
        _ => set.map(|(_, name)| name).join(","),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(flags: u64, start: u64, end: u64) -> Vec<u8> {
        let words = [flags, start, end, 9, 9, 9, 9, 9];
        words.map(u64::to_le_bytes).concat()
    }

    /// Lists the categories as "name count least most".
    fn categories(grouping: Grouping) -> Vec<String> {
        let records = [
            record(0x20001, 100, 900_101),
            record(0x20001, 0, 50_000),
            record(0x180, 5, 20_005),
            record(0, 7, 6),
        ];
        let mut trace = Trace::default();
        trace.add_records(&records.concat()[..]).unwrap();
        trace.add_rejected(&b"0:6 8:0 \0"[..], 10_001).unwrap();
        assert_eq!(trace.ended_before_start, 1);
        let show = |(name, latencies): (_, Latencies)| {
            format!(
                "{name} {} {} {}",
                latencies.count(),
                latencies.at(0.0),
                latencies.at(100.0)
            )
        };
        trace
            .categories(&grouping)
            .unwrap()
            .into_iter()
            .map(show)
            .collect::<Vec<_>>()
    }

    #[test]
    fn the_rarest_category_is_first() {
        let expected = [
            "NOT_ANON,NOT_ANON_READ 1 20000 20000",
            "HUGE_PAGE,CLEARED_MEM 2 50000 900001",
            "none 6 10001 10001",
        ];
        assert_eq!(categories(Grouping::default()), expected);
    }

    #[test]
    fn categories_are_pooled_or_left_out() {
        let pooled = categories(Grouping {
            other_category: Some(2),
            ..Grouping::default()
        });
        assert_eq!(pooled, ["OTHER 3 20000 900001", "none 6 10001 10001"]);
        let combined = categories(Grouping {
            exclude: vec!["CLEARED".into()],
            combined: true,
            other_category: Some(2),
        });
        assert_eq!(combined, ["none 7 10001 20000"]);
    }

    #[test]
    fn other_files_and_unknown_flags_are_refused() {
        let add = |bytes: &[u8]| Trace::default().add_records(bytes);
        assert!(add(&record(1, 0, 5)[..63]).is_err());
        assert!(add(&[b'x'; RECORD_BYTES]).is_err());
        assert!(flags_containing("HUEG").is_err());
    }
}
