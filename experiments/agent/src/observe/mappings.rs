//! The code that any process has mapped. A sample does not say which process it is of, so its
//! bytes of code decide between the files that have been at its address.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use formats::sampling::UserStack;
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Sampler};

use super::binary::Binary;

const RING_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mapping {
    start: u64,
    bytes: u64,
    offset: u64,
    path: PathBuf,
}

pub type Mappings = BTreeSet<Mapping>;

impl Mapping {
    /// From a line of `/proc/PID/maps`, if it is of code.
    fn parse(line: &str) -> Option<Self> {
        let [range, modes, offset, _, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let number = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = range.split_once('-').filter(|_| modes.contains('x'))?;
        Some(Self {
            start: number(start)?,
            bytes: number(end)? - number(start)?,
            offset: number(offset)?,
            path: path.trim_start().into(),
        })
    }

    fn offset_of(&self, address: u64) -> u64 {
        address - self.start + self.offset
    }
}

/// Those of the processes that there are now.
pub fn present() -> Mappings {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let maps = processes.filter_map(|process| fs::read_to_string(process.path().join("maps")).ok());
    maps.flat_map(|maps| maps.lines().filter_map(Mapping::parse).collect::<Vec<_>>())
        .collect()
}

/// Hears of each mapping that is made on one core.
pub struct Recorder(Sampler);

impl Recorder {
    pub fn start(core: usize) -> Result<Self> {
        let mut event = Builder::new(Software::DUMMY);
        event.any_pid().one_cpu(core).mmap(true).enabled(true);
        let ring = event
            .build()
            .and_then(|counter| counter.sampled(RING_BYTES));
        Ok(Self(ring.context("cannot open a perf event")?))
    }

    pub fn drain(&mut self, mappings: &mut Mappings) {
        while let Some(record) = self.0.next_record() {
            if let Ok(Record::Mmap(mmap)) = record.parse_record() {
                mappings.insert(Mapping {
                    start: mmap.addr,
                    bytes: mmap.len,
                    offset: mmap.pgoff,
                    path: mmap.filename_os().into(),
                });
            }
        }
    }
}

/// The frames of each stack, outermost first.
pub fn name(mappings: &Mappings, stacks: &[UserStack]) -> Vec<Vec<String>> {
    let mut namer = Namer {
        mappings,
        longest: mappings.iter().map(|it| it.bytes).max().unwrap_or(0),
        binaries: HashMap::new(),
    };
    stacks.iter().map(|stack| namer.frames(stack)).collect()
}

struct Namer<'a> {
    mappings: &'a Mappings,
    longest: u64,
    binaries: HashMap<&'a Path, Option<Binary>>,
}

impl<'a> Namer<'a> {
    fn covering(&self, address: u64) -> Vec<&'a Mapping> {
        let first = Mapping {
            start: address.saturating_sub(self.longest),
            ..Mapping::default()
        };
        let below = self
            .mappings
            .range(first..)
            .take_while(|it| it.start <= address);
        below.filter(|it| address - it.start < it.bytes).collect()
    }

    fn binary(&mut self, mapping: &'a Mapping) -> Option<&Binary> {
        let entry = self.binaries.entry(&mapping.path);
        entry
            .or_insert_with(|| Binary::open(&mapping.path).ok())
            .as_ref()
    }

    /// `None` if the file is gone, or there is none.
    fn has_code(&mut self, mapping: &'a Mapping, address: u64, code: &[u8]) -> Option<bool> {
        Some(
            self.binary(mapping)?
                .holds(mapping.offset_of(address), code),
        )
    }

    /// The function at an address, or else its file.
    fn frame(&mut self, mapping: &'a Mapping, address: u64) -> String {
        let binary = self.binary(mapping);
        let function = binary.and_then(|binary| binary.function(mapping.offset_of(address)));
        function.unwrap_or_else(|| {
            let file = mapping.path.file_name().unwrap_or("anon".as_ref());
            format!("[{}]", file.to_string_lossy().trim_matches(['[', ']']))
        })
    }

    fn frames(&mut self, UserStack { addresses, code }: &UserStack) -> Vec<String> {
        let Some((&address, callers)) = addresses.split_first() else {
            return Vec::new();
        };
        let candidates = self.covering(address);
        let mut with = |verdict| {
            let mut all = candidates.iter().copied();
            all.find(|&mapping| self.has_code(mapping, address, code) == verdict)
        };
        let Some(own) = with(Some(true)).or_else(|| with(None)) else {
            return Vec::new();
        };

        let mut frames = vec![self.frame(own, address)];
        for &caller in callers {
            let mapping = match self.covering(caller)[..] {
                [only] => only,
                ref several if several.contains(&own) => own,
                _ => break,
            };
            frames.push(self.frame(mapping, caller));
        }
        frames.reverse();
        frames
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_decides_between_files_at_one_address() {
        let address = (name as *const u8).addr() as u64;
        // SAFETY: a function is longer than this, and is never written.
        let code = unsafe { std::slice::from_raw_parts(name as *const u8, 16) }.to_vec();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let mut mappings: Mappings = maps.lines().filter_map(Mapping::parse).collect();
        mappings.insert(Mapping {
            start: address - (1 << 30),
            bytes: 2 << 30,
            offset: 0,
            path: "/bin/sh".into(),
        });
        let stack = |code| UserStack {
            addresses: vec![address],
            code,
        };
        let names = name(&mappings, &[stack(code), stack(vec![0xf4; 16])]);
        assert_eq!(names, [vec!["agent::observe::mappings::name"], vec![]]);
    }
}
