//! The QEMU process that is a lab.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use formats::size::MIB;

use super::qemu_loop;
use super::shape::{Firmware, Shape};
use crate::parse;
use crate::remote::Clock;
use crate::workstation::tool::{Tool, command};

pub const DISK: &str = "disk.qcow2";
/// Blank, for trying `--swap`, `--mapper_device` and `--home_device`.
pub const SPARE_DISKS: [&str; 2] = ["vdb.qcow2", "vdc.qcow2"];
pub const EFI_PARTITION: &str = "esp.img";
pub const CONSOLE: &str = "console.log";
const COUNTED_TSC_KHZ: u64 = 1_000_000;

/// Starts the lab whose files are in `dir`. QEMU outlives the runner.
pub fn start(dir: &Path, shape: &Shape, clock: Clock, ssh_port: u16, prealloc: bool) -> Result<()> {
    let tsc_khz = match clock {
        Clock::Counted => COUNTED_TSC_KHZ,
        _ => measure_tsc_khz(),
    };
    let words = [processor(shape, clock), machine(shape, ssh_port)].join(" ");
    let mut args: Vec<_> = words.split_whitespace().collect();
    // Left to calibrate, the lab's kernel can be off by enough to make its guests' timers late.
    let mut kernel_args = format!("type=11,value=tsc=reliable tsc_early_khz={tsc_khz}");
    // KVM then hides it from guests too. It still works, so their snapshots go on running.
    if clock.is_emulated() && spoils_flags_in_cmpxchg16b()? {
        kernel_args += " clearcpuid=cx16";
    }
    args.extend(["-smbios", &kernel_args]);
    args.extend(prealloc.then_some("-mem-prealloc"));
    qemu_loop::start(dir, &args)
}

/// The emulator did before version 8, and an interrupt could make the damage last.
fn spoils_flags_in_cmpxchg16b() -> Result<bool> {
    let banner = command("qemu-system-x86_64").arg("--version").run()?;
    Ok(parse::qemu_major(&banner) < Some(8))
}

fn processor(shape: &Shape, clock: Clock) -> String {
    let bits = shape.phys_bits;
    // The emulator clears pages several times faster when the kernel avoids `rep stosb`.
    let emulated = format!("-cpu max,-la57,-erms,-fsrm,phys-bits={bits}");
    let kind = match clock {
        Clock::Nested | Clock::Hardware => {
            format!("-accel kvm -cpu host,host-phys-bits=on,host-phys-bits-limit={bits}")
        }
        Clock::Emulated => format!("-accel tcg,thread=multi {emulated}"),
        // With sleep=off an idle lab's clock races ahead, and fires every timeout it has.
        Clock::Counted => format!("-accel tcg -icount shift=0,sleep=on {emulated}"),
    };
    // The supervisor keeps guests off the first of several emulated cores, so that one is extra.
    let extra = u8::from(clock == Clock::Emulated && shape.cores > 1);
    format!("{kind} -smp {}", shape.cores.saturating_add(extra))
}

fn machine(shape: &Shape, ssh_port: u16) -> String {
    let memory = shape.memory.bytes() / MIB;
    let mut args = format!(
        "-nodefaults -display none -machine q35,sata=off -m {memory}M
         -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny
         -chardev file,id=console,path={CONSOLE},append=on -serial chardev:console
         -netdev user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{ssh_port}-:22
         -device virtio-net-pci,netdev=net,romfile=
         -device virtio-rng-pci"
    );
    for disk in [DISK].into_iter().chain(SPARE_DISKS) {
        args += &format!(" -drive file={disk},format=qcow2,if=virtio,discard=unmap");
    }
    for node in (0..shape.nodes).filter(|_| shape.nodes > 1) {
        let size = memory / u64::from(shape.nodes);
        args += &format!(
            " -object memory-backend-ram,id=ram{node},size={size}M -numa node,memdev=ram{node}"
        );
        if node == 0 {
            args += &format!(",cpus=0-{}", shape.cores - 1);
        }
    }
    if shape.firmware == Firmware::Uefi {
        args += &format!(" -bios OVMF.fd -drive file={EFI_PARTITION},format=raw,if=virtio");
    }
    args
}

/// The rate of this machine's cycle counter, which a real-time lab shares.
fn measure_tsc_khz() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    let cycles = || unsafe { std::arch::x86_64::_rdtsc() };
    // The tightest of several readings is one that was not preempted.
    let reading = || {
        let readings = (0..16).map(|_| (cycles(), Instant::now(), cycles()));
        let tightest = readings.min_by_key(|(before, _, after)| after.wrapping_sub(*before));
        tightest.expect("there are readings")
    };
    let (first, start, _) = reading();
    thread::sleep(Duration::from_millis(200));
    let (last, end, _) = reading();
    let khz = u128::from(last.wrapping_sub(first)) * 1_000_000 / (end - start).as_nanos();
    khz.try_into().unwrap_or(u64::MAX)
}
