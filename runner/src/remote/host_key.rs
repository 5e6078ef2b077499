//! Checking a host's key against `known_hosts`.
//!
//! `ssh-keygen` does the look-up. libssh2's own ignores key types and `@revoked`, and gives up on
//! a file at its first odd line.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use formats::receipt::UNKNOWN_HOST_KEY;

use super::Endpoint;

struct Entry<'a> {
    file: &'a Path,
    algorithm: String,
    key: String,
    revoked: bool,
}

pub struct KnownKeys<'a> {
    endpoint: &'a Endpoint,
    entries: Vec<Entry<'a>>,
}

impl<'a> KnownKeys<'a> {
    pub fn of(endpoint: &'a Endpoint) -> Result<Self> {
        let mut entries = Vec::new();
        for file in endpoint.known_hosts_files.iter().filter(|f| f.exists()) {
            let found = Command::new("ssh-keygen")
                .args(["-F", &endpoint.known_as(), "-f"])
                .arg(file)
                .stdin(Stdio::null())
                .output()
                .context("cannot run ssh-keygen; install the openssh-client package")?;
            let lines = String::from_utf8_lossy(&found.stdout);
            entries.extend(lines.lines().filter_map(|line| Entry::parse(file, line)));
        }
        Ok(Self { endpoint, entries })
    }

    /// Moves the algorithms for which a key is on file to the front.
    pub fn prefer<'s>(&self, mut algorithms: Vec<&'s str>) -> Vec<&'s str> {
        algorithms.retain(|algorithm| !algorithm.contains("-cert-"));
        algorithms.sort_by_key(|&algorithm| {
            let key_type = match algorithm {
                "rsa-sha2-256" | "rsa-sha2-512" => "ssh-rsa",
                other => other,
            };
            !self.entries.iter().any(|entry| entry.algorithm == key_type)
        });
        algorithms
    }

    pub fn verify(&self, shown: &[u8]) -> Result<()> {
        let Endpoint {
            name, user, port, ..
        } = self.endpoint;
        let shown = BASE64_STANDARD.encode(shown);
        let (revoked, trusted): (Vec<_>, Vec<_>) = self.entries.iter().partition(|e| e.revoked);

        if let Some(entry) = revoked.iter().find(|entry| entry.key == shown) {
            bail!(
                "the host key of {name} is revoked in {}; have the host's owner replace it",
                entry.file.display()
            );
        }
        if trusted.iter().any(|entry| entry.key == shown) {
            return Ok(());
        }
        let log_in = format!("ssh -p {port} {user}@{name}");
        match trusted.first() {
            Some(entry) => bail!(
                "the host key of {name} has changed, so this may be another machine. If the host \
                 was reinstalled, run `ssh-keygen -f '{}' -R '{}'`, then `{log_in}` to accept the \
                 new key",
                entry.file.display(),
                self.endpoint.known_as()
            ),
            None => bail!(
                "the host key of {name} is not known. Run `{log_in}` once, {UNKNOWN_HOST_KEY}"
            ),
        }
    }
}

impl<'a> Entry<'a> {
    fn parse(file: &'a Path, line: &str) -> Option<Self> {
        let unrevoked = line.strip_prefix("@revoked");
        let mut fields = unrevoked.unwrap_or(line).split_whitespace();
        fields.next().filter(|host| !host.starts_with(['#', '@']))?;
        Some(Self {
            file,
            algorithm: fields.next()?.into(),
            key: fields.next()?.into(),
            revoked: unrevoked.is_some(),
        })
    }
}
