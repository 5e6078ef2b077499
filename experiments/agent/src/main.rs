//! With no arguments, the guest's init. As `agent host ROOT`, the same service on standard input,
//! for a run with no guest. As `agent workload RUN`, one workload. As `agent app APP`, a built-in
//! application. As `agent exec`, a further command. As `badger-trap`, `cb_wrapper` or `plug-dimm`,
//! that tool. As `/run/agent`, the new init of a restored guest.

mod apps;
mod boot;
mod calibrate;
mod child;
mod cores;
mod describe;
mod devices;
mod hotplug;
mod huge_pages;
mod instruments;
mod layers;
mod memory;
mod monitors;
mod observe;
mod orphans;
mod procfs;
mod replace;
mod serve;
mod servers;
mod sink;
mod swap;
mod tsc;
mod workloads;
mod ycsb;

use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use formats::message::{LAST_WORDS, PORT, REPLACE_INIT, REPLACEMENT};

use apps::{builtin, wrapper};
use instruments::trap::launcher;
use workloads::program::exec;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().collect();
    let is_called = |path| Path::new(&args[0]).file_name() == Path::new(path).file_name();
    let is_init = rustix::process::getpid().is_init();
    let result = match &args[1..] {
        [] if is_init && is_called(REPLACEMENT) => serve_port().map(|()| ExitCode::SUCCESS),
        args if is_called(launcher::PATH) => launcher::run(args),
        args if is_called(wrapper::PATH) => wrapper::run(args),
        args if is_called(hotplug::PATH) => hotplug::run(args),
        args => run(args, is_init).map(|()| ExitCode::SUCCESS),
    };
    match result {
        Ok(status) => status,
        Err(error) => {
            // As init, this reaches the console; the kernel then panics, which ends QEMU.
            let speaker = if is_init { LAST_WORDS } else { "" };
            eprintln!("{speaker}{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &[String], is_init: bool) -> Result<()> {
    match args {
        [verb, run] if verb == child::VERB => {
            workloads::run(&serde_json::from_str(run)?, &mut sink::Sink::stdio()?)
        }
        [verb, app] if verb == builtin::VERB => builtin::serve(&serde_json::from_str(app)?),
        [verb] if verb == exec::VERB => exec::serve(),
        [verb] if verb == REPLACE_INIT => replace::old_init(),
        // Its mounts are harmless only in the namespaces that the supervisor makes for it.
        [verb, root] if verb == "host" && is_init => {
            boot::enter(root)?;
            serve::serve(std::io::stdin().as_fd().try_clone_to_owned()?.into())
        }
        // The kernel hands init the words of its command line that it does not know.
        _ if is_init => {
            boot::start_guest()?;
            serve_port()
        }
        _ => bail!("this is the init of a 0sim guest; `runner` starts it"),
    }
}

fn serve_port() -> Result<()> {
    let port = devices::open_port(PORT)?;
    orphans::reap_beside(|| {
        if let Err(error) = serve::serve(port) {
            eprintln!("{LAST_WORDS}{error:#}");
        }
        std::process::exit(1)
    })
}
