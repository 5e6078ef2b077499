//! Reaching a host through a jump host or a `ProxyCommand`. OpenSSH makes that leg, so its
//! configuration and its check of the jump host's key apply.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};

use super::Endpoint;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proxy {
    /// As in `ProxyJump`: hosts with commas between.
    Jump(String),
    /// As in `ProxyCommand`: a line for the shell, with `%` tokens.
    Command(String),
}

impl Proxy {
    /// A socket whose other end is the host's sshd. The proxy ends when it is closed.
    pub(super) fn dial(&self, endpoint: &Endpoint) -> Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = self.command(endpoint)?;
        let mut proxy = command
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            // Ctrl-C cancels a run, for which the link must last.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        thread::spawn(move || proxy.wait());
        Ok(ours.into())
    }

    fn command(&self, endpoint: &Endpoint) -> Result<Command> {
        let Endpoint { address, port, .. } = endpoint;
        match self {
            Self::Jump(hops) => {
                let (before, last) = hops.rsplit_once(',').unwrap_or(("", hops));
                let mut ssh = Command::new("ssh");
                ssh.args(["-oBatchMode=yes", "-oConnectTimeout=15"])
                    .args((!before.is_empty()).then(|| format!("-J{before}")))
                    .arg(format!("-W[{address}]:{port}"))
                    .arg(format!("ssh://{}", last.trim_start_matches("ssh://")));
                Ok(ssh)
            }
            Self::Command(line) => {
                let mut parts: Vec<_> = line.split("%%").map(String::from).collect();
                let (port, user, name) = (&port.to_string(), &endpoint.user, &endpoint.name);
                for (token, value) in [("%h", address), ("%p", port), ("%r", user), ("%n", name)] {
                    let value = shlex::try_quote(value)?;
                    (parts.iter_mut()).for_each(|part| *part = part.replace(token, &value));
                }
                let mut sh = Command::new("sh");
                sh.arg("-c").arg(format!("exec {}", parts.join("%")));
                Ok(sh)
            }
        }
    }
}
