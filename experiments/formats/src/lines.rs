//! The lines of the data files. `Display` writes one, without its newline, and `FromStr` reads it.

use std::str::FromStr;
use std::time::Duration;

use derive_more::Display;

/// A line that is not data, such as a blank or an error message.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a line of data")]
pub struct NotData;

fn number<T: FromStr>(word: &str) -> Result<T, NotData> {
    word.trim().parse().map_err(|_| NotData)
}

/// A line of a key-value store's `.out`: the time for the insertions since the line before.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
// The last field held a hypercall's result in the original.
#[display("DONE {index} Duration {{ secs: {}, nanos: {} }} 0", elapsed.as_secs(), elapsed.subsec_nanos())]
pub struct InsertLine {
    /// The last insertion that the line covers. Line 0 covers that insertion alone.
    pub index: u64,
    pub elapsed: Duration,
}

impl InsertLine {
    pub const INSERTIONS: u64 = 100;
    /// The memory that one item takes in the server.
    pub const ITEM_BYTES: u64 = 512 << 10;
}

impl FromStr for InsertLine {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        let rest = line.trim().strip_prefix("DONE ").ok_or(NotData)?;
        // Searching for single characters is several times faster than for words.
        let (index, rest) = rest.split_once('D').ok_or(NotData)?;
        let rest = rest.strip_prefix("uration { secs:").ok_or(NotData)?;
        let (secs, rest) = rest.split_once(',').ok_or(NotData)?;
        let rest = rest.strip_prefix(" nanos:").ok_or(NotData)?;
        let (nanos, _) = rest.split_once('}').ok_or(NotData)?;
        let elapsed = Duration::from_secs(number(secs)?)
            .checked_add(Duration::from_nanos(number(nanos)?))
            .ok_or(NotData)?;
        let index = number(index)?;
        Ok(InsertLine { index, elapsed })
    }
}

/// A line of a touch's `.out`. The headers come first, in this order.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
pub enum TouchLine {
    /// The TSC before the first page.
    #[display("First: {_0}")]
    First(u64),
    /// The TSC after the last page.
    #[display("Last: {_0}")]
    Last(u64),
    /// Pages from one sample to the next. It is left out when every page has a sample.
    #[display("Stride: {_0}")]
    Stride(u64),
    /// The TSC after a page: sample `n`, counted from 1, follows page `n * stride`.
    Sample(u64),
}

impl TouchLine {
    pub const MAX_SAMPLES: u64 = 1_000_000;
}

impl FromStr for TouchLine {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        match line.trim().split_once(':') {
            None => number(line).map(TouchLine::Sample),
            Some(("First", tsc)) => number(tsc).map(TouchLine::First),
            Some(("Last", tsc)) => number(tsc).map(TouchLine::Last),
            Some(("Stride", pages)) => number(pages).map(TouchLine::Stride),
            Some(_) => Err(NotData),
        }
    }
}

/// A line of `.hist`: how many operations took this long, to three significant digits.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display("{cycles} {count}")]
pub struct HistogramLine {
    pub cycles: u64,
    pub count: u64,
}

impl HistogramLine {
    pub const EXTENSION: &str = "hist";
}

impl FromStr for HistogramLine {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        numbers(line).map(|[cycles, count]| HistogramLine { cycles, count })
    }
}

/// Exactly `N` numbers.
fn numbers<const N: usize>(line: &str) -> Result<[u64; N], NotData> {
    let mut words = line.split_ascii_whitespace();
    let mut numbers = [0; N];
    for slot in &mut numbers {
        *slot = number(words.next().ok_or(NotData)?)?;
    }
    words.next().map_or(Ok(numbers), |_| Err(NotData))
}

/// When a monitor took a sample, counted from its first, and how many lines that came to.
#[derive(Clone, Copy, Debug, Display, PartialEq)]
#[display("{seconds:.3} {lines}")]
pub struct SampleLine {
    pub seconds: f64,
    pub lines: u64,
}

impl FromStr for SampleLine {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        let (seconds, lines) = line.trim().split_once(char::is_whitespace).ok_or(NotData)?;
        let (seconds, lines) = (number::<f64>(seconds)?, number(lines)?);
        (seconds.is_finite().then_some(SampleLine { seconds, lines })).ok_or(NotData)
    }
}

/// A line of exp00008's `.out`: totals since boot.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq)]
#[display("{idle} {direct}")]
pub struct ReclaimLine {
    /// By kswapd.
    pub idle: Reclaim,
    /// By tasks that were waiting for memory.
    pub direct: Reclaim,
}

#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq)]
#[display("{nanos} {scanned} {reclaimed}")]
pub struct Reclaim {
    /// Processor time.
    pub nanos: u64,
    pub scanned: u64,
    pub reclaimed: u64,
}

impl FromStr for ReclaimLine {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        let all = numbers::<6>(line)?;
        let [idle, direct] = [0, 3].map(|at| Reclaim {
            nanos: all[at],
            scanned: all[at + 1],
            reclaimed: all[at + 2],
        });
        Ok(ReclaimLine { idle, direct })
    }
}

/// A line of exp00003's `.out`: totals since the workload began.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display("{operations} {undone}")]
pub struct CompactionLine {
    /// Pages that the kernel set out to move.
    pub operations: u64,
    /// Those that it put back.
    pub undone: u64,
}

impl CompactionLine {
    /// The file beside it, which has the cycles of each request.
    pub const LATENCY_EXTENSION: &str = "memcached_latency";
}

impl FromStr for CompactionLine {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        numbers(line).map(|[operations, undone]| CompactionLine { operations, undone })
    }
}

/// A line that parts the phases of a workload, or ends the last.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
pub enum Marker {
    #[display("NEXT!")]
    Next,
    #[display("DONE!")]
    Done,
}

impl FromStr for Marker {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        match line.trim() {
            "NEXT!" => Ok(Marker::Next),
            "DONE!" => Ok(Marker::Done),
            _ => Err(NotData),
        }
    }
}

/// A line of `/proc/buddyinfo`, which only the kernel writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuddyLine {
    pub node: u32,
    pub zone: String,
    /// Free blocks of each order, from 0 up.
    pub blocks: Vec<u64>,
}

impl BuddyLine {
    /// Far more than any kernel has.
    const MOST_ORDERS: usize = 32;
}

impl FromStr for BuddyLine {
    type Err = NotData;

    fn from_str(line: &str) -> Result<Self, NotData> {
        let rest = line.trim_start().strip_prefix("Node").ok_or(NotData)?;
        let (node, rest) = rest.split_once(',').ok_or(NotData)?;
        let rest = rest.trim_start().strip_prefix("zone").ok_or(NotData)?;
        let (zone, counts) = rest.trim_start().split_once([' ', '\t']).ok_or(NotData)?;

        // In one pass, since this is most of the time that a long file takes to plot.
        let (mut blocks, mut count) = (Vec::with_capacity(Self::MOST_ORDERS), None);
        for byte in counts.bytes() {
            match (byte, count) {
                (b'0'..=b'9', None | Some(..=0xffff_ffff_ffff)) => {
                    count = Some(count.unwrap_or(0) * 10 + u64::from(byte - b'0'));
                }
                (b' ' | b'\t' | b'\r', None) => {}
                (b' ' | b'\t' | b'\r', Some(whole)) => {
                    blocks.push(whole);
                    count = None;
                }
                _ => return Err(NotData),
            }
        }
        blocks.extend(count);
        if !(1..=Self::MOST_ORDERS).contains(&blocks.len()) {
            return Err(NotData);
        }
        Ok(BuddyLine {
            node: number(node)?,
            zone: zone.into(),
            blocks,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<T: std::fmt::Display + std::fmt::Debug + PartialEq + FromStr<Err = NotData>>(
        text: &str,
        line: T,
    ) {
        assert_eq!(line.to_string(), text);
        assert_eq!(format!(" {text}\r").parse(), Ok(line));
    }

    #[test]
    fn lines_keep_the_original_spelling() {
        let elapsed = Duration::new(1, 500);
        check(
            "DONE 300 Duration { secs: 1, nanos: 500 } 0",
            InsertLine {
                index: 300,
                elapsed,
            },
        );
        check("First: 17", TouchLine::First(17));
        check("Last: 99", TouchLine::Last(99));
        check("Stride: 3", TouchLine::Stride(3));
        check("42", TouchLine::Sample(42));
        check("NEXT!", Marker::Next);
        check(
            "512 40",
            CompactionLine {
                operations: 512,
                undone: 40,
            },
        );
        let reclaim = |nanos, scanned, reclaimed| Reclaim {
            nanos,
            scanned,
            reclaimed,
        };
        check(
            "9 4 1 3 8 2",
            ReclaimLine {
                idle: reclaim(9, 4, 1),
                direct: reclaim(3, 8, 2),
            },
        );
        check(
            "2047 12",
            HistogramLine {
                cycles: 2047,
                count: 12,
            },
        );
    }

    #[test]
    fn other_text_is_not_data() {
        for text in [
            "",
            "DONE 100 5120",
            "DONE 1 Duration { secs: 0, nanos: 12",
            "Error: 5",
            "-3",
        ] {
            assert_eq!(text.parse::<InsertLine>(), Err(NotData));
            assert_eq!(text.parse::<TouchLine>(), Err(NotData));
            assert_eq!(text.parse::<HistogramLine>(), Err(NotData));
        }
    }
}
