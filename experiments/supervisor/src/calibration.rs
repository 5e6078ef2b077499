//! Timing exits in a tiny VM, so that they can be hidden from a guest's first instruction on.

use std::arch::global_asm;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Result, ensure};
use formats::message::{ExitTimes, Spread};
use kvm_bindings::kvm_userspace_memory_region;
use kvm_ioctls::{Kvm, VcpuExit};

use crate::clock::{Drift, GuestClock};

const ROUNDS: usize = 500;
const CODE_BYTES: usize = 4096;
/// Where Intel's KVM keeps what it needs for real mode.
const TSS_ADDRESS: usize = 0xfffb_d000;

/// The VM's memory, from address zero.
#[repr(C, align(4096))]
struct Memory {
    code: [u8; CODE_BYTES],
    /// Each round's cycles with an exit, then without one.
    cycles: [[u32; 2]; ROUNDS],
}

// This is the agent's measurement, in real mode.
global_asm!(
    r"
    .pushsection .rodata
    .code16
    .globl TIME_EXITS
    TIME_EXITS:
        mov di, {results}
    2:
    .irp instruction, cpuid, nop
        lfence
        rdtsc
        mov esi, eax
        xor eax, eax
        xor ecx, ecx
        \instruction
        lfence
        rdtsc
        sub eax, esi
        stosd
    .endr
        cmp di, {end}
        jb 2b
        out 0x80, al
    .org TIME_EXITS + {results}
    .code64
    .popsection",
    results = const CODE_BYTES,
    end = const CODE_BYTES + ROUNDS * size_of::<[u32; 2]>(),
);

unsafe extern "C" {
    safe static TIME_EXITS: [u8; CODE_BYTES];
}

/// The part of an exit that the host cannot time is the same for this VM as for Linux.
pub fn time_exits() -> Result<ExitTimes> {
    let mut memory = Box::new(Memory {
        code: TIME_EXITS,
        cycles: [[0; 2]; ROUNDS],
    });
    run(&mut memory)?;
    let spread = |kind: usize| Spread::of(memory.cycles.map(|round| round[kind].into()).into());
    Ok(ExitTimes {
        exit: spread(0),
        empty: spread(1),
    })
}

fn run(memory: &mut Memory) -> Result<()> {
    let vm = Kvm::new()?.create_vm()?;
    vm.set_tss_address(TSS_ADDRESS)?;
    vm.create_irq_chip()?;
    let region = kvm_userspace_memory_region {
        memory_size: size_of::<Memory>() as u64,
        userspace_addr: (&raw mut *memory).expose_provenance() as u64,
        ..Default::default()
    };
    // SAFETY: the memory is borrowed for as long as the VM exists.
    unsafe { vm.set_user_memory_region(region) }?;

    let mut vcpu = vm.create_vcpu(0)?;
    let (mut segments, mut registers) = (vcpu.get_sregs()?, vcpu.get_regs()?);
    (segments.cs.base, segments.cs.selector, registers.rip) = (0, 0, 0);
    vcpu.set_sregs(&segments)?;
    vcpu.set_regs(&registers)?;

    // SAFETY: `vm` keeps the descriptor open.
    let clock = GuestClock::attach(unsafe { BorrowedFd::borrow_raw(vm.as_raw_fd()) }, 1)?;
    clock.hide(0, Drift::default())?;
    let exit = vcpu.run()?;
    ensure!(
        matches!(exit, VcpuExit::IoOut(..)),
        "the calibrating VM stopped with {exit:?}"
    );
    Ok(())
}
