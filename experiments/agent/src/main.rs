//! With no arguments, the guest's init. As `agent workload RUN`, one workload.

mod boot;
mod calibrate;
mod child;
mod cores;
mod memory;
mod serve;
mod sink;
mod tsc;
mod workloads;

use std::process::ExitCode;

use anyhow::{Result, bail};

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // As init, this reaches the console; the kernel then panics, which ends QEMU.
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    // The kernel hands init the words of its command line that it does not know.
    if rustix::process::getpid().is_init() {
        boot::enter_root_disk()?;
        return serve::serve(boot::open_port()?);
    }
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [verb, run] if verb == child::VERB => {
            workloads::run(&serde_json::from_str(run)?, &mut sink::Sink::stdio()?)
        }
        _ => bail!("this is the init of a 0sim guest; `runner` starts it"),
    }
}
