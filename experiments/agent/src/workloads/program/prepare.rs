//! What comes before the user's command: a usable system, their files, their steps and services.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, bail, ensure};
use formats::program::{Environment, Prepare, Service};

use super::process::{self, Process};
use crate::sink::Sink;

/// The result file for all that is said outside the timed command.
pub const LOG: &str = "log";
pub const SERVICE_LOGS: &str = "/var/log/services";
const READY_INTERVAL: Duration = Duration::from_millis(200);
/// A disk that holds an archive of the user's files, or zeros, which are an empty one.
pub const INPUTS: &str = "/dev/vdb";

pub fn prepare(settings: &Prepare, sink: &mut Sink) -> Result<()> {
    let env = &settings.env;
    rustix::system::sethostname(b"guest")?;
    raise_loopback().context("cannot bring up the loopback interface")?;
    let mut inputs = tar::Archive::new(File::open(INPUTS).context(INPUTS)?);
    (inputs.unpack("/")).context("cannot copy the files into the guest")?;

    for words in &settings.steps {
        step(words, env, sink)?;
    }
    for service in &settings.services {
        start(service, env).with_context(|| {
            let name = &service.name;
            format!("the service {name} did not start; what it said is in the .log file")
        })?;
    }
    (settings.warmup.iter()).try_for_each(|words| step(words, env, sink))
}

fn raise_loopback() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    // SAFETY: it is a structure of integers.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(u8::cast_signed));
    request.ifr_ifru.ifru_flags = libc::IFF_UP.try_into().expect("it is the lowest bit");
    // SAFETY: the request reads an `ifreq`.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn step(words: &[String], env: &Environment, sink: &mut Sink) -> Result<()> {
    sink.append(LOG, [format!("==> {words:?} <==")])?;
    let ended = Process::piped(process::command(words, env))?.relay([LOG; 2], sink)?;
    ensure!(
        ended.status == 0,
        "the step {words:?} {ended}; what it said is in the .log file"
    );
    Ok(())
}

fn start(service: &Service, env: &Environment) -> Result<()> {
    fs::create_dir_all(SERVICE_LOGS)?;
    let log = File::create(Path::new(SERVICE_LOGS).join(&service.name))?;
    let mut command = process::command(&service.command, env);
    // In a group of its own, it outlives this workload.
    (command.stdout(log.try_clone()?).stderr(log)).process_group(0);
    let mut child = process::spawn(&mut command)?;
    let Some(ready) = &service.ready else {
        return Ok(());
    };

    let start = Instant::now();
    let mut check = process::command(ready, env);
    check.stdout(Stdio::null()).stderr(Stdio::null());
    let mut checking = process::spawn(&mut check)?;
    while start.elapsed() < service.patience {
        thread::sleep(READY_INTERVAL);
        match checking.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(_) => checking = process::spawn(&mut check)?,
            None => {}
        }
        // One that succeeds has put itself in the background.
        if let Some(status) = child.try_wait()?.filter(|status| !status.success()) {
            bail!("it ended with {status}");
        }
    }
    bail!("{ready:?} did not succeed within {:?}", service.patience)
}
