//! Freeing a run from the login session that started it, and from that session's limits.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rustix::process::{Resource, Rlimit, setrlimit};

/// Starts this program again in a systemd scope of its own, if it is in a session's.
///
/// logind may kill all that is left of a session when its user logs out or has been idle.
pub fn leave() {
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let is_in_session = cgroups
        .lines()
        .any(|line| line.contains("/session-") && line.ends_with(".scope"));
    if is_in_session {
        // This returns only on a host with no systemd-run, whose sessions are not systemd's.
        let _ = systemd_run().args(env::args_os()).exec();
    }
}

/// A command that runs in a scope of its own, if the host has systemd.
pub fn scoped(program: &str) -> Command {
    if !Path::new("/run/systemd/system").exists() {
        return Command::new(program);
    }
    let mut command = systemd_run();
    command.arg(program);
    command
}

/// The scope is at the top, as a guest's is. Each level above it would charge for memory again.
fn systemd_run() -> Command {
    let mut command = Command::new("systemd-run");
    command.args(["--scope", "--slice=-.slice", "--quiet", "--collect"]);
    command.args(["--description=0sim run", "--"]);
    command
}

/// `limits.conf` may have given the session a limit that would end QEMU hours from now.
pub fn lift_limits() {
    let unlimited = Rlimit {
        current: None,
        maximum: None,
    };
    for resource in [Resource::Cpu, Resource::Fsize, Resource::As] {
        // Root in a container may not, and then the limit is the machine's own.
        let _ = setrlimit(resource, unlimited);
    }
}
