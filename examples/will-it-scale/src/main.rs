//! Page faults, `mmap` and `munmap` on every core at once, in one process and in many. It prints
//! how many of each all cores together got through in a second.

use std::ffi::c_void;
use std::hint::spin_loop;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;
use std::{io, ptr, thread};

use anyhow::{Context, Result, ensure};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rustix::process::{WaitOptions, wait};
use rustix::thread::{CpuSet, sched_setaffinity};

const PAGE_BYTES: usize = 4096;
/// Each task maps this many regions, touches all of their pages, and unmaps them.
const REGIONS: usize = 16;
const PAGES: usize = 8;
const PHASES: [(&str, usize); 3] = [
    ("mmap", REGIONS),
    ("fault", REGIONS * PAGES),
    ("munmap", REGIONS),
];

/// What the tasks share, even when they are processes. All zeros is its first state.
struct Board {
    arrivals: AtomicUsize,
    /// When the first task began each phase, as its complement, and when the last ended it.
    nanos: [[AtomicU64; 2]; PHASES.len()],
}

#[derive(Clone, Copy)]
struct Race {
    tasks: usize,
    epoch: Instant,
    board: &'static Board,
}

fn main() -> Result<()> {
    let tasks = thread::available_parallelism()?.get();
    rustix::thread::disable_transparent_huge_pages(true)?;
    Race::new(tasks)?.in_processes()?.print("processes");
    Race::new(tasks)?.in_threads().print("threads");
    Ok(())
}

fn map(bytes: usize, sharing: MapFlags) -> Result<*mut c_void> {
    let rights = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel chooses the address, so no existing memory is replaced.
    Ok(unsafe { mmap_anonymous(ptr::null_mut(), bytes, rights, sharing) }?)
}

impl Race {
    fn new(tasks: usize) -> Result<Self> {
        let board = map(size_of::<Board>(), MapFlags::SHARED)?;
        // SAFETY: the memory is zeroed, aligned and never unmapped.
        let (board, epoch) = (unsafe { &*board.cast() }, Instant::now());
        Ok(Self {
            tasks,
            epoch,
            board,
        })
    }

    fn in_threads(self) -> Self {
        thread::scope(|scope| {
            for core in 0..self.tasks {
                scope.spawn(move || self.run_or_abort(core));
            }
        });
        self
    }

    fn in_processes(self) -> Result<Self> {
        for core in 0..self.tasks {
            // SAFETY: the process has only one thread so far.
            match unsafe { libc::fork() } {
                -1 => return Err(io::Error::last_os_error().into()),
                0 => {
                    self.run_or_abort(core);
                    std::process::exit(0);
                }
                _ => {}
            }
        }
        for _ in 0..self.tasks {
            let (_, status) = wait(WaitOptions::empty())?.context("a task is missing")?;
            ensure!(status.exit_status() == Some(0), "a task failed");
        }
        Ok(self)
    }

    /// The others would wait for ever for a task that merely returned its error.
    fn run_or_abort(self, core: usize) {
        if let Err(error) = self.run(core) {
            eprintln!("core {core}: {error:#}");
            std::process::exit(1);
        }
    }

    fn run(self, core: usize) -> Result<()> {
        let mut only = CpuSet::new();
        only.set(core);
        sched_setaffinity(None, &only)?;
        // A new process must first fault in its code and copy its stack.
        self.cycle(|_, work| work())?;
        self.cycle(|phase, work| self.time(phase, work))?;
        self.meet(PHASES.len());
        Ok(())
    }

    /// Gives each phase's index and work to `each`.
    fn cycle(
        self,
        each: impl Fn(usize, &mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        const BYTES: usize = PAGES * PAGE_BYTES;

        let mut regions = [ptr::null_mut(); REGIONS];
        each(0, &mut || {
            (regions.iter_mut())
                .try_for_each(|it| map(BYTES, MapFlags::PRIVATE).map(|new| *it = new))
        })?;
        each(1, &mut || {
            for region in regions {
                for offset in (0..BYTES).step_by(PAGE_BYTES) {
                    // SAFETY: the byte is within a region that is ours alone.
                    unsafe { region.cast::<u8>().add(offset).write_volatile(1) };
                }
            }
            Ok(())
        })?;
        each(2, &mut || {
            // SAFETY: nothing refers to the regions any more.
            Ok(regions
                .iter()
                .try_for_each(|&it| unsafe { munmap(it, BYTES) })?)
        })
    }

    fn time(self, phase: usize, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let now = || u64::try_from(self.epoch.elapsed().as_nanos());
        let [began, ended] = &self.board.nanos[phase];
        // The first reading faults in the clock's page.
        now()?;
        self.meet(phase);
        began.fetch_max(!now()?, SeqCst);
        work()?;
        ended.fetch_max(now()?, SeqCst);
        Ok(())
    }

    /// Waits until all tasks have come to their `nth` meeting.
    fn meet(self, nth: usize) {
        self.board.arrivals.fetch_add(1, SeqCst);
        while self.board.arrivals.load(SeqCst) < (nth + 1) * self.tasks {
            spin_loop();
        }
    }

    fn print(self, tasks: &str) {
        for ((name, each), [began, ended]) in PHASES.iter().zip(&self.board.nanos) {
            let seconds = (ended.load(SeqCst) - !began.load(SeqCst)) as f64 / 1e9;
            let rate = (each * self.tasks) as f64 / seconds;
            println!("{name} in {tasks}: {rate:.0}");
        }
    }
}
