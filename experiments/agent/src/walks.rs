//! The processor's own count of the cycles that go to page walks for data.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{FromRawFd, RawFd};

use anyhow::{Context, Result};

/// It is absent in an emulator, and on AMD, whose processors count walks but not their cycles.
const PMU_NAME: &str = "/sys/bus/event_source/devices/cpu/caps/pmu_name";
const RAW_EVENT: u32 = 4;
const INHERIT: u64 = 1 << 1;
const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;

/// The first version of `perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    event: u64,
    sampling: [u64; 3],
    flags: u64,
    unused: [u64; 2],
}

/// `DTLB_LOAD_MISSES` and `DTLB_STORE_MISSES`, as `WALK_DURATION` or `WALK_ACTIVE`.
fn events(pmu: &str) -> Option<[u64; 2]> {
    match pmu {
        "sandybridge" | "ivybridge" => Some([0x0408, 0x0449]),
        "haswell" | "broadwell" => Some([0x1008, 0x1049]),
        "skylake" | "icelake" => Some([0x0100_1008, 0x0100_1049]),
        "sapphire_rapids" | "granite_rapids" => Some([0x0100_1012, 0x0100_1013]),
        _ => None,
    }
}

pub struct WalkCycles(Vec<File>);

impl WalkCycles {
    /// Follows the threads of process `pid`, and all that they start, if the processor can.
    pub fn start(pid: u32) -> Result<Option<Self>> {
        let pmu = fs::read_to_string(PMU_NAME).unwrap_or_default();
        let Some(events) = events(pmu.trim()) else {
            return Ok(None);
        };
        let mut counters = Vec::new();
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let thread = thread?.file_name().to_string_lossy().parse()?;
            for event in events {
                counters.push(open(event, thread).context("cannot count page walks")?);
            }
        }
        Ok(Some(Self(counters)))
    }

    pub fn finish(self) -> Result<u64> {
        let read = |mut counter: File| {
            let mut count = [0; 8];
            counter.read_exact(&mut count)?;
            Ok(u64::from_ne_bytes(count))
        };
        self.0.into_iter().map(read).sum()
    }
}

fn open(event: u64, thread: libc::pid_t) -> Result<File> {
    let attributes = Attributes {
        kind: RAW_EVENT,
        size: size_of::<Attributes>().try_into()?,
        event,
        flags: INHERIT,
        ..Attributes::default()
    };
    let (any_core, no_group) = (-1, -1);
    // SAFETY: the call only reads the attributes, which hold their own size.
    let fd = unsafe {
        let attributes = &raw const attributes;
        libc::syscall(
            libc::SYS_perf_event_open,
            attributes,
            thread,
            any_core,
            no_group,
            CLOSE_ON_EXEC,
        )
    };
    match RawFd::try_from(fd)? {
        -1 => Err(io::Error::last_os_error().into()),
        // SAFETY: the descriptor is new, and ours alone.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}
