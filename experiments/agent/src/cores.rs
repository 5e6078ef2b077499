//! Working in several threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

pub fn allowed() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&it| set.is_set(it)).collect())
}

/// Pins this thread.
pub fn move_to(core: usize) -> Result<()> {
    pin(None, core)
}

/// Pins the threads of a process to the cores in turn, after skipping `first` of those.
pub fn deal_out(pid: u32, first: usize) -> Result<()> {
    let cores = allowed()?.into_iter().cycle().skip(first);
    for (thread, core) in fs::read_dir(format!("/proc/{pid}/task"))?.zip(cores) {
        let thread = thread?.file_name().to_string_lossy().parse()?;
        pin(Pid::from_raw(thread), core)?;
    }
    Ok(())
}

fn pin(thread: Option<Pid>, core: usize) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(thread, &only).context("cannot pin a thread")
}

/// Works on all `items` at once, dealing the threads out to the cores in turn.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let cores = allowed()?.into_iter();
    let work = &work;
    thread::scope(|scope| {
        let threads = items.into_iter().zip(cores.cycle()).map(|(item, core)| {
            scope.spawn(move || {
                move_to(core)?;
                work(item)
            })
        });
        (threads.collect::<Vec<_>>().into_iter())
            .map(|thread| thread.join().expect("a panic ends the workload"))
            .collect()
    })
}

/// Runs `background` in a thread, with a flag that is raised when `foreground` has ended.
pub fn alongside<B: Send, F>(
    background: impl FnOnce(&AtomicBool) -> Result<B> + Send,
    foreground: impl FnOnce() -> Result<F>,
) -> Result<(B, F)> {
    let ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let thread = scope.spawn(|| background(&ended));
        let result = foreground();
        ended.store(true, Ordering::Relaxed);
        let beside = thread.join().expect("a panic ends the workload");
        result.and_then(|value| Ok((beside?, value)))
    })
}
