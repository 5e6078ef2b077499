//! Following a copy of a stack, by the kernel's ORC tables or else by frame pointers.

use std::collections::HashMap;

use anyhow::Result;
use zerocopy::FromBytes;
use zerocopy::little_endian::{I16, I32};

use super::Symbols;
use crate::clock::Sample;

const MOST_FRAMES: usize = 128;
/// ORC's number for RBP, the only one that every release agrees on.
const RBP: u8 = 4;
/// Offsets in `struct pt_regs`.
const SAVED_RBP: u64 = 32;
const SAVED_RIP: u64 = 128;
const SAVED_RSP: u64 = 152;

pub fn is_kernel(address: u64) -> bool {
    address >= 0xffff_ffff_8000_0000
}

/// A `struct orc_entry`.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct Entry {
    sp_offset: I16,
    bp_offset: I16,
    registers: u8,
    flags: u8,
}

impl Entry {
    fn sp_register(self) -> u8 {
        self.registers & 0xf
    }

    fn bp_register(self) -> u8 {
        self.registers >> 4
    }

    fn kind(self) -> u8 {
        self.flags & 7
    }
}

pub struct Orc {
    /// Each with the address from which it holds, in order.
    entries: Vec<(u64, Entry)>,
    /// The numbers for RSP and for a call, which releases differ in. Saved registers follow a call.
    rsp: u8,
    call: u8,
}

impl Orc {
    /// `read` gives the kernel's bytes at an offset from `_text`. A kernel may have no tables.
    pub fn load(
        symbols: &Symbols,
        mut read: impl FnMut(u64, u64) -> Result<Vec<u8>>,
    ) -> Result<Option<Self>> {
        let names = [
            "_text",
            "__start_orc_unwind_ip",
            "__stop_orc_unwind_ip",
            "__start_orc_unwind",
            "__stop_orc_unwind",
        ];
        let [Some(text), Some(start), Some(stop), Some(first), Some(end)] =
            names.map(|name| symbols.address(name))
        else {
            return Ok(None);
        };
        let mut table = |from: u64, to: u64| read(from.wrapping_sub(text), to.saturating_sub(from));
        Ok(Self::new(start, &table(start, stop)?, &table(first, end)?))
    }

    /// `addresses` lies at `start`, and each of them is relative to its own place.
    fn new(start: u64, addresses: &[u8], entries: &[u8]) -> Option<Self> {
        let addresses = (start..).step_by(4).zip(addresses.as_chunks().0);
        let addresses = addresses
            .map(|(place, &it)| place.wrapping_add_signed(I32::from_bytes(it).get().into()));
        let entries = entries
            .chunks(size_of::<Entry>())
            .flat_map(Entry::read_from_bytes);
        let entries: Vec<_> = addresses.zip(entries).collect();

        // The commonest state is a function's first: a call, with only its return address pushed.
        let mut counts = HashMap::<_, usize>::new();
        for (_, entry) in entries.iter().filter(|(_, it)| it.sp_offset == 8) {
            *counts
                .entry((entry.sp_register(), entry.kind()))
                .or_default() += 1;
        }
        let ((rsp, call), _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
        Some(Self { entries, rsp, call })
    }

    /// The last entry ends the kernel's own text, so there is none for a module.
    fn find(&self, address: u64) -> Option<Entry> {
        let after = self.entries.partition_point(|&(from, _)| from <= address);
        let (_, entry) = self.entries[..after].last()?;
        (after < self.entries.len()).then_some(*entry)
    }
}

#[derive(Clone, Copy)]
struct Frame {
    /// Within the instruction, which for a caller is one byte before the return address.
    rip: u64,
    rsp: u64,
    rbp: u64,
}

/// Gives an address in each frame, innermost first.
pub struct Unwinder<'a> {
    next: Option<Frame>,
    left: usize,
    bottom: u64,
    memory: &'a [u8],
    orc: Option<&'a Orc>,
}

impl<'a> Unwinder<'a> {
    pub fn new(
        &Sample { rip, rsp, rbp, .. }: &Sample,
        memory: &'a [u8],
        orc: Option<&'a Orc>,
    ) -> Self {
        Self {
            next: Some(Frame { rip, rsp, rbp }),
            left: MOST_FRAMES,
            bottom: rsp,
            memory,
            orc,
        }
    }

    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.bottom)?).ok()?;
        Some(u64::from_le_bytes(
            *self.memory.get(offset..)?.first_chunk()?,
        ))
    }

    fn by_frame_pointer(&self, frame: Frame) -> Option<Frame> {
        (frame.rbp >= frame.rsp).then_some(())?;
        Some(Frame {
            rbp: self.word(frame.rbp)?,
            rip: self.word(frame.rbp + 8)?.checked_sub(1)?,
            rsp: frame.rbp + 16,
        })
    }

    fn by_orc(&self, orc: &Orc, frame: Frame) -> Option<Frame> {
        let entry = orc.find(frame.rip)?;
        let offset = |base: u64, offset: I16| base.wrapping_add_signed(offset.get().into());
        let rsp = match entry.sp_register() {
            RBP => offset(frame.rbp, entry.sp_offset),
            register if register == orc.rsp => offset(frame.rsp, entry.sp_offset),
            _ => return None,
        };
        if entry.kind() == orc.call + 1 {
            return Some(Frame {
                rbp: self.word(rsp.checked_add(SAVED_RBP)?)?,
                rip: self.word(rsp + SAVED_RIP)?,
                rsp: self.word(rsp + SAVED_RSP)?,
            });
        }
        (entry.kind() == orc.call).then_some(())?;
        let rbp = match entry.bp_register() {
            0 => frame.rbp,
            RBP => self.word(offset(frame.rbp, entry.bp_offset))?,
            // An epilogue has already popped what lies below the stack pointer.
            _ => self.word(offset(rsp, entry.bp_offset)).unwrap_or(frame.rbp),
        };
        let rip = self.word(rsp.checked_sub(8)?)?.checked_sub(1)?;
        Some(Frame { rip, rsp, rbp })
    }
}

impl Iterator for Unwinder<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        self.left = self.left.checked_sub(1)?;
        let frame = self.next?;
        self.next = match self.orc {
            Some(orc) => self.by_orc(orc, frame),
            None => self.by_frame_pointer(frame),
        };
        Some(frame.rip)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unwind(rip: u64, rbp: u64, words: &[u64], orc: Option<&Orc>) -> Vec<u64> {
        let memory: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let sample = Sample {
            rip,
            rsp: 0x1000,
            rbp,
            ..Sample::default()
        };
        Unwinder::new(&sample, &memory, orc).collect()
    }

    #[test]
    fn frame_pointers_are_followed_only_up_the_stack() {
        let words = [0, 0x1018, 0x201, 0x1008, 0x301];
        assert_eq!(unwind(0x100, 0x1008, &words, None), [0x100, 0x200, 0x300]);
    }

    #[test]
    fn orc_is_read_whatever_a_release_calls_rsp_and_a_call() {
        for (rsp, call) in [(5, 0), (5, 2), (3, 2)] {
            let states = [(0x100, 8), (0x200, 8), (0x210, 24), (0x300, 8), (0x400, 0)];
            let addresses = (0..).step_by(4).zip(states);
            let addresses = addresses.flat_map(|(place, (from, _))| i32::to_le_bytes(from - place));
            let entries = states.map(|(_, offset)| [offset, 0, 0, 0, rsp, call]);
            let orc = Orc::new(0, &addresses.collect::<Vec<_>>(), entries.as_flattened());
            let words = [0x221, 0x111, 0x111, 0x301, 0x901, 0x111];
            assert_eq!(
                unwind(0x100, 0, &words, orc.as_ref()),
                [0x100, 0x220, 0x300, 0x900]
            );
        }
    }
}
