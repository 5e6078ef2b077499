//! What `--flamegraph` records: folded stacks, stalls, and what the agent adds to the host's samples.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The result file of `frame;frame;frame COUNT` lines, outermost frame first.
pub const FOLDED: &str = "folded";
pub const FLAME_GRAPH: &str = "flamegraph.svg";

/// The second frame of each stack. The first is its [`Part`].
pub const KERNEL: &str = "[kernel]";
pub const USER: &str = "[user]";
/// The BIOS, and the code that unpacks the kernel.
pub const FIRMWARE: &str = "[firmware]";

/// A part of a run that is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Boot,
    Workload,
}

impl Part {
    pub const ALL: [Self; 2] = [Self::Workload, Self::Boot];

    pub fn frame(self) -> &'static str {
        match self {
            Self::Boot => "boot",
            Self::Workload => "workload",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// The guest time of one vCPU that a count of 1 stands for.
    pub sample_seconds: f64,
    /// What one sample really stood for, as a mean over time. It is more than the above where the
    /// period doubled, or where the host was late, as one on a busy workstation can be.
    pub effective_seconds: BTreeMap<Part, f64>,
    /// Longest first. A function has one of each kind in each part, at most.
    pub stalls: Vec<Stall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub kind: StallKind,
    pub part: Part,
    pub core: usize,
    pub seconds: f64,
    /// The innermost function in which more than half of it was spent.
    pub function: String,
}

impl Stall {
    /// A shorter stretch could be separate ones that samples happened to fall in.
    pub const FEWEST_SAMPLES: usize = 4;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StallKind {
    InterruptsOff,
    NoReschedule,
}

impl StallKind {
    pub fn describe(self) -> &'static str {
        match self {
            Self::InterruptsOff => "interrupts off",
            Self::NoReschedule => "no rescheduling",
        }
    }
}

/// Where the guest's kernel is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelMap {
    /// The lines of `/proc/kallsyms` for code, and for the tables of the ORC unwinder.
    pub symbols: String,
    /// The physical address of `_text`.
    pub text_address: Option<u64>,
}

/// A sample in user mode, for the agent to name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserStack {
    /// Innermost first.
    pub addresses: Vec<u64>,
    /// The bytes at the first, which tell apart the files that processes have mapped there.
    pub code: Vec<u8>,
}

/// A time, by the guest's TSC, in which a core owed a thread of top priority its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delay {
    pub core: usize,
    pub from: u64,
    pub to: u64,
}

/// What the agent saw beside a workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// The frames of each stack that was asked about, outermost first.
    pub names: Vec<Vec<String>>,
    pub delays: Vec<Delay>,
    /// Present if modules have come or gone.
    pub kernel: Option<KernelMap>,
    pub warnings: Vec<String>,
}

/// A name from a guest, changed as little as it must be to stay one frame of a folded stack.
pub fn frame(name: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let name = name.replace(';', ":").replace(is_forbidden, "\u{fffd}");
    let last_word = name.rsplit(char::is_whitespace).next().unwrap_or_default();
    // Readers would take a number at the end for a count.
    if last_word.is_empty() || last_word.parse::<f64>().is_ok() {
        return format!("[{name}]");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_frame() {
        let names = ["f<T>(int, char)", "a;b\nc", "part 2", ""].map(frame);
        assert_eq!(names, ["f<T>(int, char)", "a:b\u{fffd}c", "[part 2]", "[]"]);
    }
}
