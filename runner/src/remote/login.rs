//! Proving who we are: with the agent's keys, then key files, then those that have a passphrase.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use libssh2_sys::{
    LIBSSH2_ERROR_FILE, LIBSSH2_ERROR_KEYFILE_AUTH_FAILED, LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED,
    LIBSSH2_ERROR_SOCKET_RECV, LIBSSH2_ERROR_SOCKET_SEND, LIBSSH2_ERROR_TIMEOUT,
};
use ssh2::{ErrorCode, Session};

use super::connect::{LOGIN_LIMIT, limit, unreachable};
use super::host_key::fingerprint;
use super::{Endpoint, Unreachable, secret};
use crate::wait::Deadline;
use crate::workstation::tool::{Tool, command};

/// From then on nobody may be watching, and a refusal is likelier a host that is still booting.
static HAS_LOGGED_IN: AtomicBool = AtomicBool::new(false);

enum Answer {
    Accepted,
    Refused,
    Unreadable,
}

struct Login<'a> {
    session: &'a Session,
    endpoint: &'a Endpoint,
    deadline: Deadline,
    refused: Vec<String>,
}

pub fn authenticate(session: &Session, endpoint: &Endpoint, deadline: Deadline) -> Result<()> {
    let mut login = Login {
        session,
        endpoint,
        deadline,
        refused: Vec::new(),
    };
    let methods = login.require_keys_welcome("accepts no key, only")?;
    if session.authenticated() || login.offer_agent()? || login.offer_files()? {
        HAS_LOGGED_IN.store(true, Ordering::Relaxed);
        return Ok(());
    }

    let Endpoint { name, user, .. } = endpoint;
    let mut unsupported = endpoint.options.unsupported.clone();
    unsupported.extend(methods.contains("gssapi").then_some("GSSAPI"));
    let note = match unsupported.join(" or ") {
        list if list.is_empty() => list,
        list => format!(". The runner does not support {list}, which may be how `ssh` gets in"),
    };
    ensure!(
        !login.refused.is_empty(),
        "no SSH key to offer {name}: make one with `ssh-keygen`, then run `ssh-copy-id`{note}"
    );
    bail!(
        "{name} refused the login of {user} with {}. Check the user name, install a key with \
         `ssh-copy-id -p {} {user}@{}`, and load any key that has a passphrase with `ssh-add`{note}",
        login.refused.join(", "),
        endpoint.port,
        endpoint.address
    )
}

impl Login<'_> {
    /// Returns the ways of logging in that the host would take next.
    fn require_keys_welcome(&self, complaint: &str) -> Result<String> {
        let Endpoint { name, user, .. } = self.endpoint;
        limit(self.session, self.deadline);
        let methods = self.session.auth_methods(user);
        if self.session.authenticated() {
            return Ok(String::new());
        }
        let methods = methods.with_context(|| unreachable(self.endpoint))?;
        ensure!(
            methods.split(',').any(|method| method == "publickey"),
            "{name} {complaint} {methods}. The runner does not support that, nor sharing the \
             login of a ControlMaster; ask the host's owner to let {user} in with a key alone"
        );
        Ok(methods.into())
    }

    fn offer_agent(&mut self) -> Result<bool> {
        let Endpoint { user, options, .. } = self.endpoint;
        let mut agent = self.session.agent()?;
        if let Some(socket) = &options.agent {
            agent.set_identity_path(socket)?;
        }
        if !self.endpoint.use_agent || agent.connect().is_err() {
            return Ok(false);
        }
        agent.list_identities()?;
        // sshd allows six tries, so the keys that the settings name go first.
        let files = self.endpoint.key_files.iter();
        let named: Vec<_> = files.filter_map(|file| key_in(file)).collect();
        let certificates = self.certificates();
        let is_named = |key: &ssh2::PublicKey| {
            named.contains(&fingerprint(key.blob()))
                || certificates.iter().any(|file| holds(file, key.blob()))
        };
        let (mut keys, others): (Vec<_>, Vec<_>) =
            agent.identities()?.into_iter().partition(is_named);
        keys.extend(others.into_iter().filter(|_| !options.identities_only));
        for key in keys {
            limit(self.session, self.deadline);
            match self.judge(agent.userauth(user, &key))? {
                Answer::Accepted => return Ok(true),
                _ => self.refused.push(format!("{} (agent)", key.comment())),
            }
        }
        Ok(false)
    }

    fn offer_files(&mut self) -> Result<bool> {
        let mut locked = Vec::new();
        // A public key only picks one of the agent's.
        let is_private =
            |file: &&PathBuf| file.exists() && file.extension() != Some("pub".as_ref());
        for file in self.endpoint.key_files.iter().filter(is_private) {
            match self.offer_file(file, None)? {
                Answer::Accepted => return Ok(true),
                Answer::Refused => self.refused.push(file.display().to_string()),
                Answer::Unreadable => locked.push(file),
            }
        }
        for file in locked {
            let passphrase = passphrase(file)?;
            // The time that a person takes to type is not the host's.
            self.deadline = Deadline::after(LOGIN_LIMIT);
            let note = match self.offer_file(file, passphrase.as_deref())? {
                Answer::Accepted => return Ok(true),
                Answer::Refused => "",
                Answer::Unreadable => " (not unlocked)",
            };
            self.refused.push(format!("{}{note}", file.display()));
        }
        Ok(false)
    }

    /// Offers the key alone, then with each of its certificates.
    fn offer_file(&self, file: &Path, passphrase: Option<&str>) -> Result<Answer> {
        let offer = |certificate: Option<&Path>| {
            let user = &self.endpoint.user;
            limit(self.session, self.deadline);
            self.judge((self.session).userauth_pubkey_file(user, certificate, file, passphrase))
        };
        let answer = offer(None)?;
        if let Answer::Refused = answer {
            for certificate in self.certificates() {
                if key_in(&certificate) == key_in(file)
                    && let Answer::Accepted = offer(Some(&certificate))?
                {
                    return Ok(Answer::Accepted);
                }
            }
        }
        Ok(answer)
    }

    /// Those that the settings name, and those that lie beside a key.
    fn certificates(&self) -> Vec<PathBuf> {
        let beside = (self.endpoint.key_files.iter())
            .map(|key| PathBuf::from(format!("{}-cert.pub", key.display())));
        let named = self.endpoint.options.certificates.iter().cloned();
        named.chain(beside).filter(|file| file.exists()).collect()
    }

    fn judge(&self, result: Result<(), ssh2::Error>) -> Result<Answer> {
        let Err(error) = result else {
            return Ok(Answer::Accepted);
        };
        match error.code() {
            ErrorCode::Session(
                LIBSSH2_ERROR_TIMEOUT | LIBSSH2_ERROR_SOCKET_RECV | LIBSSH2_ERROR_SOCKET_SEND,
            ) => Err(error).context(unreachable(self.endpoint)),
            ErrorCode::Session(LIBSSH2_ERROR_FILE | LIBSSH2_ERROR_KEYFILE_AUTH_FAILED) => {
                Ok(Answer::Unreadable)
            }
            // libssh2 says this too of a key that was accepted, and was not enough.
            ErrorCode::Session(LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED) => {
                match self.require_keys_welcome("took the key, but wants a second factor:") {
                    Err(error) if !error.is::<Unreachable>() => Err(error),
                    _ => Ok(Answer::Refused),
                }
            }
            _ => Ok(Answer::Refused),
        }
    }
}

/// The fingerprint of a private key, a public one, or the one that a certificate is for.
fn key_in(file: &Path) -> Option<String> {
    let public = file.with_added_extension("pub");
    let file = [file, &public].into_iter().find(|file| file.exists())?;
    let line = command("ssh-keygen").arg("-lf").arg(file).run().ok()?;
    line.split(' ').nth(1).map(String::from)
}

fn holds(certificate: &Path, blob: &[u8]) -> bool {
    fs::read_to_string(certificate).is_ok_and(|text| text.contains(&BASE64_STANDARD.encode(blob)))
}

fn passphrase(key: &Path) -> Result<Option<String>> {
    let question = format!("The passphrase of {}: ", key.display());
    secret::once(&question, || {
        if HAS_LOGGED_IN.load(Ordering::Relaxed) {
            Ok(None)
        } else {
            secret::ask(&question, "SSH_ASKPASS")
        }
    })
}
