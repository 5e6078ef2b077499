//! Reaping the processes whose parents have gone, as any init must.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{mem, ptr, thread};

/// Runs `work` in a new thread, and reaps for ever.
///
/// Linux gives orphans to init's first thread. That thread starts no children of its own, and so
/// takes none from the threads that are waiting for theirs.
pub fn reap_beside(work: impl FnOnce() + Send + 'static) -> ! {
    // SAFETY: the set is a structure of integers that outlives each call, and the rest is optional.
    unsafe {
        let mut signals = mem::zeroed();
        libc::sigaddset(&raw mut signals, libc::SIGCHLD);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const signals, ptr::null_mut());
        thread::spawn(work);
        loop {
            while libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG | libc::__WNOTHREAD) > 0 {}
            libc::sigwaitinfo(&raw const signals, ptr::null_mut());
        }
    }
}

/// A command for init to start. Any other would inherit the signal that the reaper has blocked.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    // SAFETY: between fork and exec, the closure makes only a plain system call.
    unsafe {
        command.pre_exec(|| {
            let none = mem::zeroed();
            libc::sigprocmask(libc::SIG_SETMASK, &raw const none, ptr::null_mut());
            Ok(())
        })
    };
    command
}
