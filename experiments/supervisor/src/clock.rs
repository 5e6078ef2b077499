//! The patched kernel's guest clock. The structures mirror `<linux/kvm_simclock.h>`.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use anyhow::{Context, Result};
use zerocopy::FromBytes;

use crate::ioctl;

pub const DEVICE: &str = "/dev/kvm-simclock";

const HIDE: u64 = 1 << 0;
const OVERTIME: u64 = 1 << 1;
const TSC_UNSTABLE: u64 = 1 << 0;
const KIND: u64 = 0xb9;
const ATTACH: u64 = ioctl::plain(KIND, 0x40);
const SET: u64 = ioctl::write::<Config>(KIND, 0x41);
const GET_STATS: u64 = ioctl::read_write::<Stats>(KIND, 0x42);
const SAMPLE: u64 = ioctl::write::<Sampling>(KIND, 0x43);

#[repr(C)]
struct Config {
    flags: u64,
    exit_cycles: u64,
    drift_cycles: u64,
    spin_ns: u64,
    quantum_cycles: u64,
    max_running: u64,
    fault_cycles: u64,
    interrupt_cycles: u64,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Stats {
    pub vcpu: u64,
    pub hidden_cycles: u64,
    pub exits: u64,
    pub max_drift_cycles: u64,
    pub forced_cycles: u64,
    pub waits: u64,
    pub uncertain_cycles: u64,
    pub flags: u64,
    pub lost_samples: u64,
    pub reserved: [u64; 7],
}

#[repr(C)]
struct Sampling {
    period_cycles: u64,
    fd: RawFd,
    reserved: u32,
}

/// It is followed by `stack_bytes` of the stack.
#[derive(Clone, Copy, Debug, Default, FromBytes)]
#[repr(C)]
pub struct Sample {
    pub tsc: u64,
    pub cycles: u64,
    pub interrupts: u64,
    pub rip: u64,
    pub rsp: u64,
    pub rbp: u64,
    pub rflags: u64,
    pub code: [u8; 16],
    pub vcpu: u32,
    pub cpl: u8,
    pub code_bytes: u8,
    pub stack_bytes: u16,
}

impl Stats {
    pub fn has_unstable_tsc(&self) -> bool {
        self.flags & TSC_UNSTABLE != 0
    }
}

/// The part of each kind of exit that the host cannot time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExitCycles {
    pub instruction: u64,
    /// Zero for the same as an instruction.
    pub fault: u64,
    pub interrupt: u64,
}

/// How vCPUs are kept together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drift {
    pub limit_cycles: u64,
    /// The shortest turn, which vCPUs take while they are in contact.
    pub quantum_cycles: u64,
    /// How many may run at once.
    pub max_running: u32,
    pub spin_ns: u64,
    /// Turns wait for interrupts to be on, which hides contention for the kernel's spinlocks.
    pub overtime: bool,
}

/// Dropping it ends hiding.
pub struct GuestClock {
    device: File,
    vcpus: u32,
}

impl GuestClock {
    pub fn attach(vm: impl AsFd, vcpus: u32) -> Result<GuestClock> {
        let device = File::options()
            .read(true)
            .write(true)
            .open(DEVICE)
            .context(DEVICE)?;
        // SAFETY: the request takes a descriptor by value.
        unsafe { ioctl::call(&device, ATTACH, i64::from(vm.as_fd().as_raw_fd())) }
            .context("cannot attach to the guest's clock")?;
        Ok(GuestClock { device, vcpus })
    }

    pub fn hide(&self, exits: ExitCycles, drift: Drift) -> Result<()> {
        let config = Config {
            flags: if drift.overtime {
                HIDE | OVERTIME
            } else {
                HIDE
            },
            exit_cycles: exits.instruction,
            drift_cycles: drift.limit_cycles,
            spin_ns: drift.spin_ns,
            quantum_cycles: drift.quantum_cycles,
            max_running: drift.max_running.into(),
            fault_cycles: exits.fault,
            interrupt_cycles: exits.interrupt,
        };
        // SAFETY: the request reads a `Config`.
        unsafe { ioctl::call(&self.device, SET, &raw const config) }
            .with_context(|| format!("cannot hide time with {exits:?} and {drift:?}"))?;
        Ok(())
    }

    /// Appends [`Sample`]s to `file`, or stops if the period is zero.
    pub fn sample(&self, file: &File, period_cycles: u64) -> Result<()> {
        let sampling = Sampling {
            period_cycles,
            fd: file.as_raw_fd(),
            reserved: 0,
        };
        // SAFETY: the request reads a `Sampling`.
        unsafe { ioctl::call(&self.device, SAMPLE, &raw const sampling) }.context(
            "the host's kernel cannot sample a guest; update it with `runner setup00000`",
        )?;
        Ok(())
    }

    /// One entry for each vCPU.
    pub fn stats(&self) -> Result<Vec<Stats>> {
        let read = |vcpu| {
            let mut stats = Stats {
                vcpu,
                ..Stats::default()
            };
            // SAFETY: the request reads and fills a `Stats`.
            unsafe { ioctl::call(&self.device, GET_STATS, &raw mut stats) }
                .context("cannot read the clock's counters")?;
            Ok(stats)
        };
        (0..self.vcpus.into()).map(read).collect()
    }
}
