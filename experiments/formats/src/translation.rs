//! Data-TLB misses, and the linear model of what they cost (Basu et al., ISCA 2013).

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::Size;
use crate::app::App;

/// The summary's fact that lists a [`Measured`] for each size.
pub const FACT: &str = "translation";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Translation {
    pub app: App,
    pub sizes: Vec<Size>,
    pub page_size: PageSize,
    /// The primary region's addresses; `None` lets the kernel find it.
    pub segment: Option<(u64, u64)>,
    /// In the order of [`PageSize::ALL`].
    pub tlbs: [Tlb; 3],
    /// `None` leaves it to a self-check.
    pub method: Option<Method>,
    /// What a miss is taken to cost if no counter can tell.
    pub miss_cycles: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PageSize {
    #[serde(rename = "4K")]
    Small,
    #[serde(rename = "2M")]
    Large,
    #[serde(rename = "1G")]
    Giant,
}

impl PageSize {
    pub const ALL: [Self; 3] = [Self::Small, Self::Large, Self::Giant];

    pub fn label(self) -> &'static str {
        ["4 KiB", "2 MiB", "1 GiB"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::FromStr, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Model,
    Poison,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[display("{entries}:{ways}")]
pub struct Tlb {
    pub entries: u32,
    pub ways: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("write ENTRIES or ENTRIES:WAYS, with 1 to 65536 entries in sets of equal size")]
pub struct BadTlb;

impl FromStr for Tlb {
    type Err = BadTlb;

    fn from_str(text: &str) -> Result<Self, BadTlb> {
        let (entries, ways) = text.split_once(':').unwrap_or((text, text));
        let number = |text: &str| text.parse::<u32>().map_err(|_| BadTlb);
        let (entries, ways) = (number(entries)?, number(ways)?);
        let is_valid = (1..=1 << 16).contains(&entries) && entries.is_multiple_of(ways);
        is_valid.then_some(Self { entries, ways }).ok_or(BadTlb)
    }
}

/// By whether they were in the primary region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Misses {
    pub inside: u64,
    pub outside: u64,
}

impl Misses {
    pub fn total(self) -> u64 {
        self.inside + self.outside
    }

    pub fn share_inside(self) -> f64 {
        self.inside as f64 / self.total() as f64
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    /// Of a command, the most that it kept resident.
    pub bytes: u64,
    pub operations: u64,
    /// What the timed pass ran with, and the segment is set against.
    pub page_size: PageSize,
    /// How the misses with small pages were counted. The others are always modelled.
    pub method: Method,
    /// In the order of [`PageSize::ALL`].
    pub misses: [Misses; 3],
    /// Of a pass that was not trapped.
    pub cycles: u64,
    /// The part of those that the processor's counters saw go to page walks.
    pub walk_cycles: Option<u64>,
    pub assumed_miss_cycles: f64,
    /// From the start of loading to the end of the timed pass.
    #[serde(default)]
    pub allocation: Vec<Allocation>,
}

/// What a process has mapped at one moment. Addresses that it has only reserved are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub seconds: f64,
    pub read_write_bytes: u64,
    pub read_only_bytes: u64,
    pub executable_bytes: u64,
    pub resident_bytes: u64,
}

impl Allocation {
    pub fn mapped_bytes(&self) -> u64 {
        self.read_write_bytes + self.read_only_bytes + self.executable_bytes
    }
}

impl Measured {
    pub fn misses_with(&self, page_size: PageSize) -> Misses {
        self.misses[page_size as usize]
    }

    /// The misses that a direct segment would leave.
    pub fn misses_with_segment(&self) -> u64 {
        self.misses_with(self.page_size).outside
    }

    pub fn miss_cycles(&self) -> f64 {
        let misses = self.misses_with(self.page_size).total().max(1);
        (self.walk_cycles).map_or(self.assumed_miss_cycles, |all| all as f64 / misses as f64)
    }

    /// The cycles of a pass with this many misses, if all cost the same.
    pub fn cycles_with(&self, misses: u64) -> f64 {
        let work = self.cycles.saturating_sub(self.walk_cycles.unwrap_or(0));
        work as f64 + misses as f64 * self.miss_cycles()
    }

    /// W / T: the share of those cycles that goes to walks.
    pub fn overhead(&self, page_size: PageSize) -> f64 {
        let misses = self.misses_with(page_size).total();
        misses as f64 * self.miss_cycles() / self.cycles_with(misses)
    }

    /// (1 - f) W / T.
    pub fn overhead_with_segment(&self) -> f64 {
        let all = self.misses_with(self.page_size).total();
        self.misses_with_segment() as f64 * self.miss_cycles() / self.cycles_with(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_gives_the_papers_remainder_for_mysql() {
        let misses = |inside, outside| Misses { inside, outside };
        let counted = Measured {
            bytes: 0,
            operations: 1,
            page_size: PageSize::Small,
            method: Method::Model,
            misses: [misses(924, 76), misses(424, 76), misses(0, 0)],
            cycles: 1_000_000,
            walk_cycles: Some(60_000),
            assumed_miss_cycles: 1.0,
            allocation: Vec::new(),
        };
        let assumed = Measured {
            cycles: 940_000,
            walk_cycles: None,
            assumed_miss_cycles: 60.0,
            ..counted.clone()
        };
        for run in [counted, assumed] {
            assert_eq!(run.overhead(PageSize::Small), 0.06);
            assert_eq!(run.overhead(PageSize::Large), 30.0 / 970.0);
            assert_eq!(run.overhead_with_segment(), 0.00456);
        }
    }

    #[test]
    fn a_tlb_has_whole_sets() {
        assert_eq!("64".parse::<Tlb>().unwrap().to_string(), "64:64");
        assert_eq!("1536:12".parse::<Tlb>().unwrap().ways, 12);
        for bad in ["0", "8:0", "8:3", "4:8", "65537", "", "8:"] {
            assert!(bad.parse::<Tlb>().is_err(), "{bad}");
        }
    }
}
