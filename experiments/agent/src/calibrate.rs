//! What an exit costs, as the guest sees it.

use std::arch::asm;

use formats::message::{ExitTimes, Spread};

use crate::tsc;

const ROUNDS: usize = 2000;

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

pub fn time_exits() -> ExitTimes {
    ExitTimes {
        exit: time(|| execute!("cpuid")),
        empty: time(|| execute!("nop")),
    }
}

fn time(operation: impl Fn()) -> Spread {
    let cycles = (0..ROUNDS).map(|_| {
        let start = tsc::now();
        operation();
        tsc::since(start)
    });
    Spread::of(cycles.collect())
}
