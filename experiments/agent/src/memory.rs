//! Memory for workloads: how much to take, and mappings of it.

use std::ffi::c_void;
use std::fs::File;
use std::{ptr, slice};

use anyhow::{Context, Result};
use formats::Size;
use formats::size::MIB;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};

use crate::procfs::Stats;
use crate::sink::Sink;

pub const PAGE_BYTES: usize = 4096;
pub const HUGE_PAGE_BYTES: usize = 2 << 20;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// The bytes that a workload should fill: what was asked for, or as many as are safe.
pub fn to_fill(asked: Option<Size>, sink: &mut Sink) -> Result<u64> {
    let meminfo = Stats::meminfo()?;
    let safe = |bytes| safe_share(bytes).context("too little memory is available");
    let available = meminfo.get("MemAvailable")?;
    let room = safe(available + meminfo.get("SwapFree")?)?;
    let size = asked.map_or_else(|| safe(available), Ok)?;
    if size > room {
        sink.warn(format!(
            "memory may run out: there is room for {room}, not {size}"
        ))?;
    }
    Ok(size.bytes())
}

/// Leaves room for page tables, the allocator's overhead and the programs themselves.
pub fn safe_share(available: u64) -> Option<Size> {
    let mib = (available - available / 64).checked_sub(48 * MIB)? / MIB;
    // An even count, so that the kernel aligns the mapping for huge pages.
    (mib >= 2).then(|| Size::mib(mib & !1))
}

/// Private anonymous memory, or a file that nobody else uses.
pub struct Mapping {
    start: *mut c_void,
    length: usize,
}

// SAFETY: it owns its memory as a `Box` does.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn new(bytes: u64, prefault: bool) -> Result<Mapping> {
        Self::near(0, bytes, prefault)
    }

    /// At `address`, if that is free.
    pub fn near(address: usize, bytes: u64, prefault: bool) -> Result<Mapping> {
        let (hint, length) = (ptr::without_provenance_mut(address), bytes.try_into()?);
        let mut flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        flags.set(MapFlags::POPULATE, prefault);
        // SAFETY: the address is only a hint, so no existing memory is replaced.
        let start = unsafe { mmap_anonymous(hint, length, READ_WRITE, flags) }
            .with_context(|| format!("cannot map {bytes} bytes"))?;
        Ok(Mapping { start, length })
    }

    pub fn shared(file: &File, bytes: u64) -> Result<Mapping> {
        let (anywhere, length) = (ptr::null_mut(), bytes.try_into()?);
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start = unsafe { mmap(anywhere, length, READ_WRITE, MapFlags::SHARED, file, 0) }
            .with_context(|| format!("cannot map {bytes} bytes"))?;
        Ok(Mapping { start, length })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is ours alone, writable, and reads as zeros until written.
        unsafe { slice::from_raw_parts_mut(self.start.cast(), self.length) }
    }
}

/// Stores a byte at the start of `memory`, even if nothing will read it.
#[inline(always)]
pub fn store(memory: &mut [u8], value: u8) {
    // SAFETY: the pointer comes from a live reference.
    unsafe { ptr::write_volatile(&mut memory[0], value) };
}

/// Stores a byte in each page.
#[inline]
pub fn touch(memory: &mut [u8], value: u8) {
    (memory.chunks_mut(PAGE_BYTES)).for_each(|page| store(page, value));
}

pub fn advise(memory: &mut [u8], advice: Advice) -> Result<()> {
    // SAFETY: the slice is ours alone, and at worst reads as zeros afterwards.
    Ok(unsafe { madvise(memory.as_mut_ptr().cast(), memory.len(), advice) }?)
}

/// Touches new pages, `bytes` to a mapping, for as long as `go_on` says.
pub fn fault_while(bytes: u64, mut go_on: impl FnMut() -> bool) -> Result<()> {
    loop {
        for page in Mapping::new(bytes, false)?.bytes().chunks_mut(PAGE_BYTES) {
            if !go_on() {
                return Ok(());
            }
            store(page, 0);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}
