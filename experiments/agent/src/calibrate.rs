//! What an exit costs, as the guest sees it.

use std::arch::asm;
use std::thread;

use anyhow::Result;
use formats::message::{ExitTimes, Spread};

use crate::{cores, tsc};

const ROUNDS: usize = 2000;
const ROUNDS_PER_CORE: usize = 50;

/// Runs one instruction with the set-up that `cpuid` needs, so that only it differs.
macro_rules! execute {
    ($instruction:literal) => {
        // SAFETY: `cpuid` sets four registers. Three are declared and rbx is restored.
        unsafe {
            asm!(
                "mov {saved}, rbx", $instruction, "mov rbx, {saved}",
                saved = out(reg) _, inout("eax") 0 => _, inout("ecx") 0 => _, out("edx") _,
                options(nostack),
            )
        }
    };
}

/// Cores can differ, and the margin must suit the quickest.
pub fn time_exits() -> Result<ExitTimes> {
    let cores = cores::allowed()?;
    let rounds = (ROUNDS / cores.len()).max(ROUNDS_PER_CORE);
    let on_each_core = || {
        let (mut exit, mut empty) = (Vec::new(), Vec::new());
        for &core in &cores {
            cores::move_to(core)?;
            exit.extend((0..rounds).map(|_| time(|| execute!("cpuid"))));
            empty.extend((0..rounds).map(|_| time(|| execute!("nop"))));
        }
        let (exit, empty) = (Spread::of(exit), Spread::of(empty));
        Ok(ExitTimes { exit, empty })
    };
    // In a thread, since workloads inherit the affinity of this one.
    thread::scope(|scope| scope.spawn(on_each_core).join()).expect("a panic ends the agent")
}

fn time(operation: impl Fn()) -> u64 {
    let start = tsc::now();
    operation();
    tsc::since(start)
}
