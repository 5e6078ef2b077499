//! What kind of machine a lab is.

use std::fmt;

use anyhow::Result;
use derive_more::Display;
use formats::Size;
use formats::size::MIB;
use serde::{Deserialize, Serialize};

use crate::error::usage;

/// Debian does not boot in much less.
const LEAST_MEMORY: Size = Size::mib(256);

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum LabClock {
    /// Time passes as it does outside: on nested KVM where that will work, and emulated elsewhere.
    Real,
    /// Real time, always on nested KVM, even if this machine is itself virtual.
    Nested,
    /// Real time, always on an emulated processor.
    Emulated,
    /// One cycle for each instruction, so that timings repeat. Slower, and one core only.
    Counted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Release {
    #[default]
    #[value(name = "12", alias = "bookworm")]
    Bookworm,
    #[value(name = "13", alias = "trixie")]
    Trixie,
}

impl Release {
    pub fn suite(self) -> &'static str {
        match self {
            Self::Bookworm => "bookworm",
            Self::Trixie => "trixie",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Firmware {
    #[default]
    Bios,
    Uefi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub memory: Size,
    pub cores: u8,
    pub clock: LabClock,
    pub phys_bits: u8,
    #[serde(default)]
    pub debian: Release,
    #[serde(default)]
    pub firmware: Firmware,
    #[serde(default = "one")]
    pub nodes: u8,
}

fn one() -> u8 {
    1
}

/// Changes to a lab's shape. What is left out stays as it was.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct ShapeOptions {
    /// The lab's memory [a new lab: 2G].
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Size>,

    /// Its processor cores [a new lab: 1].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub cores: Option<u8>,

    /// The NUMA nodes that its memory is split between. The first has the cores [a new lab: 1].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    pub nodes: Option<u8>,

    /// What drives its cycle counter [a new lab: real].
    #[arg(long)]
    pub clock: Option<LabClock>,

    /// Its physical address width, which bounds its guests [a new lab: 46].
    #[arg(long = "phys_bits", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(36..=52))]
    pub phys_bits: Option<u8>,

    /// Its release of Debian, which stays for the lab's life [a new lab: 12].
    #[arg(long, value_name = "RELEASE")]
    pub debian: Option<Release>,

    /// How it boots, which stays too [a new lab: bios].
    #[arg(long)]
    pub firmware: Option<Firmware>,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            memory: Size::gib(2),
            cores: 1,
            clock: LabClock::Real,
            phys_bits: 46,
            debian: Release::default(),
            firmware: Firmware::default(),
            nodes: 1,
        }
    }
}

impl Shape {
    pub fn with(self, options: &ShapeOptions) -> Self {
        Self {
            memory: options.memory.unwrap_or(self.memory),
            cores: options.cores.unwrap_or(self.cores),
            clock: options.clock.unwrap_or(self.clock),
            phys_bits: options.phys_bits.unwrap_or(self.phys_bits),
            debian: options.debian.unwrap_or(self.debian),
            firmware: options.firmware.unwrap_or(self.firmware),
            nodes: options.nodes.unwrap_or(self.nodes),
        }
    }

    pub fn can_become(&self, other: &Self) -> bool {
        (self.debian, self.firmware) == (other.debian, other.firmware)
    }

    pub fn check(&self, workstation_bytes: u64) -> Result<()> {
        let Self { memory, .. } = *self;
        let problem = if memory < LEAST_MEMORY {
            format!("a lab needs --memory {LEAST_MEMORY} or more")
        } else if memory.bytes() > workstation_bytes {
            let have = Size::mib(workstation_bytes / MIB);
            format!("a lab of {memory} does not fit in this machine's {have}; lower --memory")
        } else if memory.bytes() > 1 << (self.phys_bits - 1) {
            format!("{memory} and the lab's devices need more addresses; raise --phys_bits")
        } else if !memory.bytes().is_multiple_of(u64::from(self.nodes) * MIB) {
            format!("{memory} cannot be split evenly in whole MiB; change --memory or --nodes")
        } else if self.clock == LabClock::Counted && self.cores > 1 {
            "a counted lab needs --cores 1, since all its cores would share one counter".into()
        } else {
            return Ok(());
        };
        Err(usage(problem))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (memory, cores, clock) = (self.memory, self.cores, self.clock);
        write!(f, "--memory {memory} --cores {cores} --clock {clock}")?;
        write!(f, " --phys_bits {}", self.phys_bits)?;
        if self.nodes > 1 {
            write!(f, " --nodes {}", self.nodes)?;
        }
        if self.debian == Release::Trixie {
            f.write_str(" --debian 13")?;
        }
        if self.firmware == Firmware::Uefi {
            f.write_str(" --firmware uefi")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn impossible_shapes_name_the_flag_to_change() {
        let check = |change: fn(&mut Shape)| {
            let mut shape = Shape::default();
            change(&mut shape);
            shape
                .check(Size::gib(64).bytes())
                .map_err(|e| e.to_string())
        };
        let refusal = |change| check(change).unwrap_err();
        assert_eq!(check(|_| ()), Ok(()));
        assert!(refusal(|s| s.memory = Size::mib(64)).contains("--memory"));
        assert!(refusal(|s| s.memory = Size::gib(65)).contains("--memory"));
        assert!(refusal(|s| (s.memory, s.phys_bits) = (Size::gib(60), 36)).contains("--phys_bits"));
        assert!(refusal(|s| (s.cores, s.clock) = (2, LabClock::Counted)).contains("--cores"));
    }
}
