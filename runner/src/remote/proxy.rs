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
        let [program, args @ ..] = &self.words(endpoint)?[..] else {
            unreachable!("there is always a program");
        };
        let mut proxy = Command::new(program)
            .args(args)
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            // Ctrl-C cancels a run, for which the link must last.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        thread::spawn(move || proxy.wait());
        Ok(ours.into())
    }

    fn words(&self, endpoint: &Endpoint) -> Result<Vec<String>> {
        let Endpoint { address, port, .. } = endpoint;
        match self {
            Self::Jump(hops) => {
                let (before, last) = hops.rsplit_once(',').unwrap_or(("", hops));
                let options = ["ssh", "-oBatchMode=yes", "-oConnectTimeout=15"].map(String::from);
                let before = (!before.is_empty()).then(|| format!("-J{before}"));
                let last = format!("ssh://{}", last.trim_start_matches("ssh://"));
                let target = [format!("-W[{address}]:{port}"), last];
                Ok(options
                    .into_iter()
                    .chain(before)
                    .chain(target)
                    .collect::<Vec<_>>())
            }
            Self::Command(line) => {
                let mut parts: Vec<_> = line.split("%%").map(String::from).collect();
                let (port, user, name) = (&port.to_string(), &endpoint.user, &endpoint.name);
                for (token, value) in [("%h", address), ("%p", port), ("%r", user), ("%n", name)] {
                    let value = shlex::try_quote(value)?;
                    parts
                        .iter_mut()
                        .for_each(|part| *part = part.replace(token, &value));
                }
                Ok(vec![
                    "sh".into(),
                    "-c".into(),
                    format!("exec {}", parts.join("%")),
                ])
            }
        }
    }
}
