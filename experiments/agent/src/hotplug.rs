//! `plug-dimm`, the guest's command for having the host plug in its next DIMM.

use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use formats::channel::Channels;
use formats::{Size, message};

use crate::devices;

pub const PATH: &str = "/usr/local/bin/plug-dimm";
const SOCKET: &str = "/run/plug-dimm.socket";
const BLOCKS: &str = "/sys/devices/system/memory";

/// In init, passes each request on to the supervisor.
pub fn listen(channels: Channels) -> Result<()> {
    // A restored guest has the socket of the agent that this one replaces.
    let _ = fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET).map_err(|_| devices::lacks("UNIX"))?;
    thread::spawn(move || {
        listener
            .incoming()
            .try_for_each(|request| channels.open(request?))
    });
    Ok(())
}

/// Returns once Linux has added all of the DIMM.
pub fn run(args: &[String]) -> Result<ExitCode> {
    ensure!(
        args.is_empty(),
        "plug-dimm takes no arguments; it plugs in the next of the run's --dimm"
    );
    let block_size = fs::read_to_string(format!("{BLOCKS}/block_size_bytes"));
    let block_size = block_size.map_err(|_| devices::lacks("MEMORY_HOTPLUG"))?;
    let block_size = u64::from_str_radix(block_size.trim(), 16)?;
    let blocks = || fs::read_dir(BLOCKS).map_or(0, |blocks| blocks.count() as u64);

    let before = blocks();
    let (answer, _) = message::receive::<Result<Size, String>>(UnixStream::connect(SOCKET)?)?;
    let size = answer.map_err(|refusal| anyhow!(refusal))?;
    for added in 1..=size.bytes() / block_size {
        devices::wait_for("the memory", || (blocks() >= before + added).then_some(()))
            .context("see dmesg; the kernel needs CONFIG_ACPI_HOTPLUG_MEMORY")?;
    }
    // This write changes nothing, but waits for the lock that Linux holds while it onlines blocks.
    let _ = fs::write(format!("{BLOCKS}/memory0/online"), "1");
    Ok(ExitCode::SUCCESS)
}
