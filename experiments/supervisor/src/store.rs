//! The patched kernel's memory store. The structures mirror `<linux/zerosim.h>`.

use std::fs::{self, File};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::{Context, Result};
use formats::size::MIB;

use crate::ioctl;

pub const DEVICE: &str = "/dev/zerosim";
pub const FRAME_BYTES: u64 = 2 * MIB;
pub const MIN_BUDGET: u64 = 32 * MIB;
pub const MAX_IMAGE: usize = (2 << 20) + 4096;
/// The encoding of the frames that the kernel saves. Snapshots record it, and a kernel that writes
/// a later one must go on loading every earlier one.
pub const IMAGE_FORMAT: u32 = 2;
pub const VERBATIM: u64 = 1 << 0;

const KIND: u64 = 0xb9;
const CREATE: u64 = ioctl::write::<Config>(KIND, 0x00);
const OPEN_WINDOW: u64 = ioctl::write::<Window>(KIND, 0x01);
const GET_STATS: u64 = ioctl::read::<Stats>(KIND, 0x02);
const SAVE_FRAME: u64 = ioctl::read_write::<Image>(KIND, 0x03);
const LOAD_FRAME: u64 = ioctl::write::<Image>(KIND, 0x04);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Config {
    pub size: u64,
    pub budget: u64,
    pub pool_limit: u64,
    pub spill_limit: u64,
    pub flags: u64,
    pub reserved: [u64; 3],
}

#[repr(C)]
struct Window {
    offset: u64,
    size: u64,
}

#[repr(C)]
struct Image {
    frame: u64,
    address: *const u8,
    size: usize,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Stats {
    pub resident_bytes: u64,
    pub stored_bytes: u64,
    pub stored_bytes_peak: u64,
    pub spilled_bytes: u64,
    pub spilled_bytes_peak: u64,
    pub evicted_pages: u64,
    pub zero_pages: u64,
    pub raw_pages: u64,
    pub encoded_bytes: u64,
    pub huge_faults: u64,
    pub small_faults: u64,
    pub minor_faults: u64,
    pub failed_faults: u64,
    pub unmaps: u64,
    pub fresh_bytes: u64,
    pub reserved: [u64; 17],
}

pub struct Store {
    device: File,
    pub config: Config,
}

impl Store {
    pub fn create(config: Config) -> Result<Store> {
        let device = File::options()
            .read(true)
            .write(true)
            .open(DEVICE)
            .context(DEVICE)?;
        // SAFETY: the request reads a `Config`.
        unsafe { ioctl::call(&device, CREATE, &raw const config) }
            .with_context(|| format!("cannot create the store with {config:?}"))?;
        Ok(Store { device, config })
    }

    /// Opens consecutive windows of these sizes.
    pub fn windows(&self, sizes: &[u64]) -> Result<Vec<OwnedFd>> {
        let mut offset = 0;
        let open = |&size| {
            let window = Window { offset, size };
            offset += size;
            // SAFETY: the request reads a `Window`.
            let fd = unsafe { ioctl::call(&self.device, OPEN_WINDOW, &raw const window) }
                .context("cannot open a window on the store")?;
            // SAFETY: the descriptor is new, so nothing else owns it.
            Ok(unsafe { OwnedFd::from_raw_fd(fd) })
        };
        sizes.iter().map(open).collect()
    }

    pub fn stats(&self) -> Result<Stats> {
        let mut stats = Stats::default();
        // SAFETY: the request fills a `Stats`.
        unsafe { ioctl::call(&self.device, GET_STATS, &raw mut stats) }
            .context("cannot read the store's counters")?;
        Ok(stats)
    }

    /// The number and the image of the first frame from `frame` on that is not all zeros.
    fn save_frame<'a>(&self, frame: u64, buffer: &'a mut [u8]) -> Result<Option<(u64, &'a [u8])>> {
        let address = buffer[..MAX_IMAGE].as_mut_ptr().cast_const();
        let mut image = Image {
            frame,
            address,
            size: 0,
        };
        // SAFETY: the request updates an `Image`, and writes at most `MAX_IMAGE` bytes through it.
        unsafe { ioctl::call(&self.device, SAVE_FRAME, &raw mut image) }.map_err(explain)?;
        Ok((image.size > 0).then(|| (image.frame, &buffer[..image.size])))
    }

    /// Evicts every frame, and gives `each` the number and the image of those that are not all zeros.
    pub fn evict_all(&self, mut each: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let (mut next, mut buffer) = (0, vec![0; MAX_IMAGE]);
        while let Some((frame, image)) = self.save_frame(next, &mut buffer)? {
            each(frame, image)?;
            next = frame + 1;
        }
        Ok(())
    }

    pub fn load_frame(&self, frame: u64, bytes: &[u8]) -> Result<()> {
        let (address, size) = (bytes.as_ptr(), bytes.len());
        let image = Image {
            frame,
            address,
            size,
        };
        // SAFETY: the request reads an `Image`, and the bytes that it points to.
        unsafe { ioctl::call(&self.device, LOAD_FRAME, &raw const image) }.map_err(explain)?;
        Ok(())
    }
}

/// Whether the kernel has a store, and no older a one than plans and snapshots count on.
pub fn is_current() -> bool {
    let format = fs::read_to_string("/sys/module/zerosim/parameters/image_format");
    format.is_ok_and(|format| format.trim().parse().ok() >= Some(IMAGE_FORMAT))
}

fn explain(error: io::Error) -> anyhow::Error {
    let cause = match error.raw_os_error() {
        Some(libc::ENOSPC) => {
            "the store is full; raise --zswap, or add swap with `runner setup00000`"
        }
        _ => "the store refuses a frame",
    };
    anyhow::Error::from(error).context(cause)
}
