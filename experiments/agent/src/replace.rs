//! Bringing the agent of a restored guest up to date, without disturbing anything else in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use anyhow::{Context, Result, ensure};
use formats::message::REPLACEMENT;
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::huge_pages;

const PATIENCE: Duration = Duration::from_secs(60);
const SYSCALL_INSTRUCTION_BYTES: u64 = 2;

/// Turns this process into `program`. It returns only on failure.
pub fn this_process(program: &[u8]) -> Result<()> {
    // An earlier replacement may be running, and so cannot be overwritten.
    let _ = fs::remove_file(REPLACEMENT);
    let mut options = File::options();
    options.write(true).create(true).mode(0o755);
    options.open(REPLACEMENT)?.write_all(program)?;
    Err(Command::new(REPLACEMENT).exec()).context("cannot start the new agent")
}

/// Makes init execute the replacement. The agent in a snapshot of format 1 cannot be asked to.
pub fn old_init() -> Result<()> {
    huge_pages::enable_in_small_guest()?;
    // Its other thread is reporting on the command that started us, and must finish its frame.
    let start = Instant::now();
    while fs::read_dir("/proc/1/task")?.count() > 1 {
        ensure!(start.elapsed() < PATIENCE, "the old agent stays busy");
        thread::sleep(Duration::from_millis(10));
    }
    inject_execve().context("cannot replace the old agent")
}

/// Stops init in its `read`, and has it repeat that `syscall` instruction as an `execve`.
fn inject_execve() -> Result<()> {
    trace(libc::PTRACE_SEIZE, None)?;
    trace(libc::PTRACE_INTERRUPT, None)?;
    waitpid(Some(Pid::INIT), WaitOptions::empty())?;
    // SAFETY: it is a structure of integers.
    let mut registers: libc::user_regs_struct = unsafe { mem::zeroed() };
    trace(libc::PTRACE_GETREGS, Some(&mut registers))?;
    ensure!(
        registers.orig_rax == libc::SYS_read.cast_unsigned(),
        "it is not waiting for a request"
    );

    // Well below the stack's red zone: `argv`, then the path that it points to.
    let argv = (registers.rsp - 1024) & !15;
    let path = argv + 16;
    let pointers = [path, 0].map(u64::to_ne_bytes);
    let bytes = [pointers.as_flattened(), REPLACEMENT.as_bytes(), b"\0"].concat();
    let memory = File::options().write(true).open("/proc/1/mem")?;
    memory.write_all_at(&bytes, argv)?;

    registers.rip -= SYSCALL_INSTRUCTION_BYTES;
    // Or else the kernel would restart the `read`.
    registers.orig_rax = u64::MAX;
    registers.rax = libc::SYS_execve.cast_unsigned();
    (registers.rdi, registers.rsi, registers.rdx) = (path, argv, 0);
    trace(libc::PTRACE_SETREGS, Some(&mut registers))?;
    Ok(trace(libc::PTRACE_DETACH, None)?)
}

fn trace(request: libc::c_uint, registers: Option<&mut libc::user_regs_struct>) -> io::Result<()> {
    let data = registers.map_or(ptr::null_mut(), ptr::from_mut);
    // SAFETY: the requests above touch no memory of ours but the registers.
    match unsafe { libc::ptrace(request, 1, ptr::null_mut::<u8>(), data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
