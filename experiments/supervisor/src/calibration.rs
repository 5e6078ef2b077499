//! Timing exits in a tiny VM, so that they can be hidden from a guest's first instruction on.

use std::arch::global_asm;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::message::{ExitTimes, Spread};
use formats::summary::Clock;
use kvm_bindings::kvm_userspace_memory_region;
use kvm_ioctls::{Kvm, VcpuExit};

use crate::clock::{Drift, ExitCycles, GuestClock};
use crate::fidelity;
use crate::host::processors;

const INSTRUCTIONS: usize = 500;
const FAULTS: usize = 64;
const INTERRUPTS: usize = 32;
const INTERRUPT_INTERVAL: Duration = Duration::from_micros(100);
/// The VM stops waiting for interrupts after this many readings of its TSC.
const MOST_READINGS: u32 = 1 << 21;
const PAGE_BYTES: usize = 4096;
/// Where Intel's KVM keeps what it needs for real mode.
const TSS_ADDRESS: usize = 0xfffb_d000;

/// The cycles that something took with an exit, then without one.
type Round = [u32; 2];

/// The VM's memory, from address zero.
#[repr(C, align(4096))]
struct Memory {
    code: [u8; PAGE_BYTES],
    instructions: [Round; INSTRUCTIONS],
    faults: [Round; FAULTS],
    interrupts: [Round; INTERRUPTS],
    untouched: [Page; FAULTS],
}

#[derive(Clone, Copy)]
#[repr(C, align(4096))]
struct Page([u8; PAGE_BYTES]);

// An interrupt shows as a gap between readings of more than half the quickest `cpuid`.
global_asm!(
    r#"
    .pushsection .rodata
    .code16
    .macro time instruction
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
    .endm

    .globl TIME_EXITS
    TIME_EXITS:
        mov di, {instructions}
        mov ebp, -1
    2:  time cpuid
        cmp eax, ebp
        cmovb ebp, eax
        time nop
        cmp di, {faults}
        jb 2b

        mov bx, {untouched} / 16
    3:  mov fs, bx
        time "mov fs:[0], al"
        time "mov fs:[0], al"
        add bx, {page} / 16
        cmp di, {interrupts}
        jb 3b

        shr ebp, 1
        mov ecx, {readings}
        mov ebx, ebp
        sti
        rdtsc
    4:  mov esi, eax
        lfence
        rdtsc
        mov edx, eax
        sub edx, esi
        cmp edx, ebp
        ja 5f
        mov ebx, edx
        dec ecx
        jnz 4b
        out 0x80, al
    5:  mov [di], edx
        mov [di + 4], ebx
        add di, 8
        cmp di, {end}
        jb 4b
        out 0x80, al
    .org TIME_EXITS + {page}
    .code64
    .popsection"#,
    instructions = const offset_of!(Memory, instructions),
    faults = const offset_of!(Memory, faults),
    interrupts = const offset_of!(Memory, interrupts),
    end = const offset_of!(Memory, interrupts) + INTERRUPTS * size_of::<Round>(),
    untouched = const offset_of!(Memory, untouched),
    readings = const MOST_READINGS,
    page = const PAGE_BYTES,
);

unsafe extern "C" {
    safe static TIME_EXITS: [u8; PAGE_BYTES];
}

/// What is safe to take off exits on any of these processors. The part that the host cannot time
/// is the same for this VM as for Linux.
pub fn exit_cycles(processors: &[usize], clock: Clock) -> Result<ExitCycles> {
    let [mut instructions, mut faults, mut interrupts]: [Vec<Round>; 3] = Default::default();
    for &processor in processors {
        let memory = thread::scope(|scope| scope.spawn(|| run_on(processor)).join());
        let memory = memory.expect("a panic ends the supervisor")?;
        instructions.extend(memory.instructions);
        faults.extend(memory.faults);
        // The first may have come before a whole quiet lap.
        interrupts.extend(&memory.interrupts[1..]);
    }
    let instruction = times(&instructions, 0).context("the calibrating VM's clock stood still")?;
    // KVM may have mapped a page along with its neighbour, and an interrupt may never have come.
    let cycles = |rounds: &[Round]| {
        let times = times(rounds, instruction.exit.min / 2);
        times.map_or(0, |times| fidelity::exit_cycles(times, clock))
    };
    Ok(ExitCycles {
        instruction: fidelity::exit_cycles(instruction, clock),
        fault: cycles(&faults),
        interrupt: cycles(&interrupts),
    })
}

/// Of the rounds that took more than `least` cycles, if any did.
fn times(rounds: &[Round], least: u64) -> Option<ExitTimes> {
    let rounds = rounds.iter().map(|round| round.map(u64::from).into());
    let (exit, empty): (Vec<_>, _) = rounds.filter(|&(exit, _)| exit > least).unzip();
    (!exit.is_empty()).then(|| ExitTimes {
        exit: Spread::of(exit),
        empty: Spread::of(empty),
    })
}

fn run_on(processor: usize) -> Result<Box<Memory>> {
    processors::pin(None, processor)?;
    let mut memory = Box::new(Memory {
        code: TIME_EXITS,
        instructions: [[0; 2]; INSTRUCTIONS],
        faults: [[0; 2]; FAULTS],
        interrupts: [[0; 2]; INTERRUPTS],
        untouched: [Page([0; PAGE_BYTES]); FAULTS],
    });
    thread::scope(|scope| {
        let vm = scope.spawn(|| run(&mut memory));
        // Each sleep ends with a timer interrupt on the VM's processor.
        while !vm.is_finished() {
            thread::sleep(INTERRUPT_INTERVAL);
        }
        vm.join().expect("a panic ends the supervisor")
    })?;
    Ok(memory)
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
    clock.hide(ExitCycles::default(), Drift::default())?;
    let exit = vcpu.run()?;
    ensure!(
        matches!(exit, VcpuExit::IoOut(..)),
        "the calibrating VM stopped with {exit:?}"
    );
    Ok(())
}
