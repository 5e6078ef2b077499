//! The kernel's counters of a process's events.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{FromRawFd, RawFd};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit, setrlimit};

const INHERIT: u64 = 1 << 1;
const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;
/// A reading has how long the event was enabled and how long it was counted.
const WITH_TIMES: u64 = 0b11;

/// A type and a configuration, as `perf_event_open` takes them.
#[derive(Clone, Copy)]
pub struct Event(pub u32, pub u64);

impl Event {
    pub const CYCLES: Self = Self(0, 0);
    pub const INSTRUCTIONS: Self = Self(0, 1);
    pub const FAULTS: Self = Self(1, 2);
    pub const CONTEXT_SWITCHES: Self = Self(1, 3);
    pub const MIGRATIONS: Self = Self(1, 4);

    pub fn raw(code: u64) -> Self {
        Self(4, code)
    }
}

/// The values are the flags that exclude the rest.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Mode {
    Both = 0,
    User = 1 << 5,
    Kernel = 1 << 4,
}

/// The first version of `perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    event: u64,
    sampling: [u64; 2],
    read_format: u64,
    flags: u64,
    unused: [u64; 2],
}

pub struct Counter(Vec<File>);

impl Counter {
    /// Follows the threads of process `pid`, and all that they start, if the machine has the event.
    pub fn start(event: Event, mode: Mode, pid: u32) -> Result<Option<Self>> {
        // Each thread takes a descriptor.
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;

        let mut files = Vec::new();
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let thread = thread?.file_name().to_string_lossy().parse()?;
            match open(event, mode, thread) {
                Ok(file) => files.push(file),
                Err(Errno::SRCH) => {}
                Err(Errno::NOENT | Errno::OPNOTSUPP | Errno::INVAL) => return Ok(None),
                Err(error) => return Err(error).context("cannot open a counter"),
            }
        }
        Ok(Some(Self(files)))
    }

    /// Scaled up, if it had to share a counter. `None` if it never had one.
    pub fn read(&self) -> Result<Option<u64>> {
        let mut sums = [0u128; 3];
        for mut file in &self.0 {
            let mut words = [[0; 8]; 3];
            file.read_exact(words.as_flattened_mut())?;
            for (sum, word) in sums.iter_mut().zip(words) {
                *sum += u128::from(u64::from_ne_bytes(word));
            }
        }
        let [count, enabled, counted] = sums;
        let scaled = (count * enabled).checked_div(counted);
        Ok(scaled.map(u64::try_from).transpose()?)
    }
}

fn open(Event(kind, event): Event, mode: Mode, thread: libc::pid_t) -> Result<File, Errno> {
    let attributes = Attributes {
        kind,
        size: size_of::<Attributes>().try_into().expect("it is small"),
        event,
        read_format: WITH_TIMES,
        flags: INHERIT | mode as u64,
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
    match RawFd::try_from(fd).expect("it is a descriptor") {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).expect("it has a number")),
        // SAFETY: the descriptor is new, and ours alone.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}
