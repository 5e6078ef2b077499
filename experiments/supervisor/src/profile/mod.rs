//! `--flamegraph`: from the kernel's samples of the vCPUs to folded stacks and stalls.

mod recorder;
mod stalls;
mod symbols;
mod unwind;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufReader, Read, Seek};

use anyhow::Result;
use formats::sampling::{self, FIRMWARE, KERNEL, Observed, Part, Stall, USER, UserStack};
use zerocopy::FromBytes;

pub use self::recorder::Recorder;
pub use self::symbols::Symbols;
pub use self::unwind::Orc;
use self::unwind::Unwinder;
use crate::clock::Sample;
use crate::fidelity;

const INTERRUPT_FLAG: u64 = 1 << 9;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Stack {
    Firmware,
    /// Innermost first.
    Kernel(Vec<u64>),
    User(UserStack),
}

/// What is kept of a sample.
#[derive(Clone, Copy, Debug)]
struct Moment {
    part: Part,
    core: usize,
    tsc: u64,
    cycles: u64,
    /// If the kernel had interrupts off, how many it had taken until then.
    masked_after: Option<u64>,
    /// An index into the stacks.
    stack: usize,
}

#[derive(Default)]
pub struct Timeline {
    stacks: Vec<Stack>,
    moments: Vec<Moment>,
}

impl Timeline {
    pub fn read(recordings: &[(Part, File)], orc: Option<&Orc>) -> Result<Self> {
        let (mut timeline, mut known) = (Self::default(), HashMap::new());
        for (part, file) in recordings {
            let mut file = BufReader::with_capacity(1 << 20, file);
            file.rewind()?;
            while let Some((sample, memory)) = next_sample(&mut file) {
                let stack = unwind(&sample, &memory, orc);
                let is_masked =
                    matches!(stack, Stack::Kernel(_)) && sample.rflags & INTERRUPT_FLAG == 0;
                let stack = *known.entry(stack).or_insert_with_key(|stack| {
                    timeline.stacks.push(stack.clone());
                    timeline.stacks.len() - 1
                });
                timeline.moments.push(Moment {
                    part: *part,
                    core: sample.vcpu.try_into()?,
                    tsc: sample.tsc,
                    cycles: sample.cycles,
                    masked_after: is_masked.then_some(sample.interrupts),
                    stack,
                });
            }
        }
        (timeline.moments).sort_by_key(|moment| (moment.core, moment.part, moment.tsc));
        Ok(timeline)
    }

    pub fn user_stacks(&self) -> Vec<UserStack> {
        let of_user = |stack: &Stack| match stack {
            Stack::User(stack) => Some(stack.clone()),
            _ => None,
        };
        self.stacks.iter().filter_map(of_user).collect()
    }

    pub fn effective_seconds(&self, tsc_khz: u64) -> BTreeMap<Part, f64> {
        let of_part = |part| {
            let moments = self.moments.iter().filter(|moment| moment.part == part);
            let weights = moments.map(|moment| fidelity::seconds(moment.cycles, tsc_khz));
            let total: f64 = weights.clone().sum();
            (total > 0.0).then(|| (part, weights.map(|it| it * it).sum::<f64>() / total))
        };
        Part::ALL.into_iter().filter_map(of_part).collect()
    }

    /// The text of `.folded`, and the stalls. `observed` answers [`Timeline::user_stacks`].
    pub fn describe(
        &self,
        symbols: &Symbols,
        observed: &Observed,
        period_cycles: u64,
        tsc_khz: u64,
    ) -> (String, Vec<Stall>) {
        let mut user_names = observed.names.iter();
        let name = |stack: &Stack| {
            let (mode, names) = match stack {
                Stack::Firmware => (FIRMWARE, Vec::new()),
                Stack::Kernel(addresses) => (KERNEL, symbols.frames(addresses)),
                Stack::User(_) => (USER, user_names.next().cloned().unwrap_or_default()),
            };
            let frames = names.iter().map(|name| sampling::frame(name));
            [mode.into()].into_iter().chain(frames).collect()
        };
        let stacks: Vec<Vec<String>> = self.stacks.iter().map(name).collect();

        let mut cycles = BTreeMap::<(Part, &[String]), u64>::new();
        for moment in &self.moments {
            *cycles
                .entry((moment.part, &stacks[moment.stack]))
                .or_default() += moment.cycles;
        }
        let line = |((part, frames), cycles): ((Part, &[String]), u64)| {
            format!(
                "{};{} {}\n",
                part.frame(),
                frames.join(";"),
                cycles / period_cycles
            )
        };
        let stalls = stalls::longest(&self.moments, &stacks, &observed.delays, tsc_khz);
        (cycles.into_iter().map(line).collect(), stalls)
    }
}

/// A full disk may have cut the last sample short.
fn next_sample(mut file: impl Read) -> Option<(Sample, Vec<u8>)> {
    let sample = Sample::read_from_io(&mut file).ok()?;
    let mut memory = vec![0; sample.stack_bytes.into()];
    file.read_exact(&mut memory).ok()?;
    Some((sample, memory))
}

fn unwind(sample: &Sample, memory: &[u8], orc: Option<&Orc>) -> Stack {
    if sample.cpl > 0 {
        Stack::User(UserStack {
            addresses: Unwinder::new(sample, memory, None).collect(),
            code: sample
                .code
                .into_iter()
                .take(sample.code_bytes.into())
                .collect(),
        })
    } else if unwind::is_kernel(sample.rip) {
        let addresses = Unwinder::new(sample, memory, orc);
        Stack::Kernel(addresses.take_while(|&it| unwind::is_kernel(it)).collect())
    } else {
        Stack::Firmware
    }
}
