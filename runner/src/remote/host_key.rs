//! Checking a host's key against `known_hosts`.
//!
//! `ssh-keygen` does the look-up. libssh2's own ignores key types and `@revoked`, and gives up on
//! a file at its first odd line.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use formats::receipt::UNKNOWN_HOST_KEY;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{Endpoint, tokens};
use crate::workstation::tool::{Tool, command};

const COMMAND: &str = "KnownHostsCommand";

#[derive(PartialEq, Eq)]
enum Standing {
    Trusted,
    Revoked,
    /// It signs the keys of hosts.
    Authority,
}

struct Entry {
    /// `None` if it came from the command.
    file: Option<PathBuf>,
    algorithm: String,
    key: String,
    standing: Standing,
}

pub struct KnownKeys<'a> {
    endpoint: &'a Endpoint,
    entries: Vec<Entry>,
}

/// As `ssh-keygen -l` prints it.
pub fn fingerprint(key: &[u8]) -> String {
    let hash = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(key));
    format!("SHA256:{hash}")
}

impl<'a> KnownKeys<'a> {
    pub fn of(endpoint: &'a Endpoint) -> Result<Self> {
        let entries = Vec::new();
        let mut known = Self { endpoint, entries };
        for file in endpoint.known_hosts_files.iter().filter(|f| f.exists()) {
            known.look_in(file, Some(file))?;
        }
        known.ask_command("ORDER", ["NONE"; 3])?;
        Ok(known)
    }

    fn look_in(&mut self, file: &Path, source: Option<&Path>) -> Result<()> {
        let found = command("ssh-keygen")
            .args(["-F", &self.endpoint.known_as(), "-f"])
            .arg(file)
            .output()
            .context("cannot run ssh-keygen; install the openssh-client package")?;
        let lines = String::from_utf8_lossy(&found.stdout);
        (self.entries).extend(lines.lines().filter_map(|line| Entry::parse(source, line)));
        Ok(())
    }

    /// `ssh` asks once to choose an algorithm, and again about the key that the host shows.
    fn ask_command(&mut self, reason: &str, [algorithm, key, hash]: [&str; 3]) -> Result<()> {
        let endpoint = self.endpoint;
        let Some(line) = &endpoint.options.known_hosts_command else {
            return Ok(());
        };
        let failed = || format!("the {COMMAND} of {} failed", endpoint.name);
        let host = &*endpoint.known_as();
        let more = [
            ("%H", host),
            ("%I", reason),
            ("%t", algorithm),
            ("%K", key),
            ("%f", hash),
        ];
        let words = shlex::split(line).with_context(failed)?;
        let words = (words.iter()).map(|word| tokens::expand(COMMAND, word, endpoint, &more));
        let words = words.collect::<Result<Vec<_>>>()?;
        let (program, args) = words.split_first().with_context(failed)?;
        let answer = command(program).args(args).run().with_context(failed)?;
        let lines = NamedTempFile::new()?;
        fs::write(&lines, answer)?;
        self.look_in(lines.path(), None)
    }

    fn that_are(&self, standing: Standing) -> impl Iterator<Item = &Entry> {
        (self.entries.iter()).filter(move |entry| entry.standing == standing)
    }

    /// Moves the algorithms for which a key is on file to the front.
    pub fn prefer<'s>(&self, mut algorithms: Vec<&'s str>) -> Vec<&'s str> {
        algorithms.retain(|algorithm| !algorithm.contains("-cert-"));
        algorithms.sort_by_key(|&algorithm| {
            let key_type = match algorithm {
                "rsa-sha2-256" | "rsa-sha2-512" => "ssh-rsa",
                other => other,
            };
            !(self.that_are(Standing::Trusted)).any(|entry| entry.algorithm == key_type)
        });
        algorithms
    }

    pub fn verify(mut self, shown: &[u8]) -> Result<()> {
        let (name, key) = (&self.endpoint.name, BASE64_STANDARD.encode(shown));
        let algorithm = algorithm(shown).context("the host's key is malformed")?;
        self.ask_command("HOSTNAME", [algorithm, &key, &fingerprint(shown)])?;

        if let Some(entry) = self.that_are(Standing::Revoked).find(|it| it.key == key) {
            let source = entry.file.as_deref().unwrap_or(COMMAND.as_ref());
            bail!(
                "the host key of {name} is revoked in {}; have the host's owner replace it",
                source.display()
            );
        }
        if self.that_are(Standing::Trusted).any(|it| it.key == key) {
            return Ok(());
        }
        let Some(entry) = self.that_are(Standing::Trusted).next() else {
            return self.judge_new_host();
        };
        let remedy = match &entry.file {
            Some(file) => format!(
                "run `ssh-keygen -f '{}' -R '{}'`, then `{}` to accept the new key",
                file.display(),
                self.endpoint.known_as(),
                self.log_in("")
            ),
            None => format!("have its {COMMAND} give the new key"),
        };
        bail!(
            "the host key of {name} has changed, so this may be another machine. If the host was \
             reinstalled, {remedy}"
        )
    }

    fn judge_new_host(&self) -> Result<()> {
        let Endpoint { name, options, .. } = self.endpoint;
        // With an authority or with DNS, a plain `ssh` would log in and store no key.
        let (obstacle, option) = match self.that_are(Standing::Authority).next() {
            _ if options.forgets_hosts && options.trusts_new_hosts => return Ok(()),
            _ if options.forgets_hosts => (
                ", and its UserKnownHostsFile stores none. Name a real file there",
                "",
            ),
            Some(_) => (
                ", and the runner does not support @cert-authority",
                "-o 'HostKeyAlgorithms=-*-cert-*' ",
            ),
            None if options.trusts_dns => (
                ", and the runner does not support VerifyHostKeyDNS",
                "-o VerifyHostKeyDNS=ask ",
            ),
            None => ("", ""),
        };
        let ssh = self.log_in(option);
        bail!("the host key of {name} is not known{obstacle}. Run `{ssh}` once, {UNKNOWN_HOST_KEY}")
    }

    fn log_in(&self, option: &str) -> String {
        let Endpoint {
            name, user, port, ..
        } = self.endpoint;
        format!("ssh {option}-p {port} {user}@{name}")
    }
}

/// A key begins with the length of its algorithm's name, and that name.
fn algorithm(key: &[u8]) -> Option<&str> {
    let (length, rest) = key.split_first_chunk()?;
    str::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?).ok()
}

impl Entry {
    fn parse(file: Option<&Path>, line: &str) -> Option<Self> {
        let mut fields = line.split_whitespace().peekable();
        let standing = match fields.next_if(|field| field.starts_with('@')) {
            None => Standing::Trusted,
            Some("@revoked") => Standing::Revoked,
            Some("@cert-authority") => Standing::Authority,
            Some(_) => return None,
        };
        fields.next().filter(|host| !host.starts_with('#'))?;
        Some(Self {
            file: file.map(PathBuf::from),
            algorithm: fields.next()?.into(),
            key: fields.next()?.into(),
            standing,
        })
    }
}
