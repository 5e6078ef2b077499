//! Proving who we are: with the agent's keys, then key files, then those that have a passphrase.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use libssh2_sys::{
    LIBSSH2_ERROR_FILE, LIBSSH2_ERROR_KEYFILE_AUTH_FAILED, LIBSSH2_ERROR_SOCKET_RECV,
    LIBSSH2_ERROR_SOCKET_SEND, LIBSSH2_ERROR_TIMEOUT,
};
use ssh2::{ErrorCode, Session};

use super::connect::{LOGIN_LIMIT, limit, unreachable};
use super::{Endpoint, secret};
use crate::wait::Deadline;

/// From then on nobody may be watching, and a refusal is likelier a host that is still booting.
static HAS_LOGGED_IN: AtomicBool = AtomicBool::new(false);

enum Answer {
    Accepted,
    Refused,
    Unreadable,
}

pub fn authenticate(session: &Session, endpoint: &Endpoint, deadline: Deadline) -> Result<()> {
    let Endpoint { name, user, .. } = endpoint;
    let mut refused = Vec::new();
    if offer_keys(session, endpoint, deadline, &mut refused)? {
        HAS_LOGGED_IN.store(true, Ordering::Relaxed);
        return Ok(());
    }
    if refused.is_empty() {
        bail!("no SSH key to offer {name}: make one with `ssh-keygen`, then run `ssh-copy-id`");
    }
    bail!(
        "{name} refused the login of {user} with {}. Check the user name, install a key with \
         `ssh-copy-id -p {} {user}@{}`, and load any key that has a passphrase with `ssh-add`",
        refused.join(", "),
        endpoint.port,
        endpoint.address
    )
}

fn offer_keys(
    session: &Session,
    endpoint: &Endpoint,
    deadline: Deadline,
    refused: &mut Vec<String>,
) -> Result<bool> {
    let user = &endpoint.user;
    let mut agent = session.agent()?;
    if endpoint.use_agent && agent.connect().is_ok() {
        agent.list_identities()?;
        for key in agent.identities()? {
            limit(session, deadline);
            match judge(agent.userauth(user, &key), endpoint)? {
                Answer::Accepted => return Ok(true),
                _ => refused.push(format!("{} (agent)", key.comment())),
            }
        }
    }

    let offer = |file: &Path, passphrase: Option<&str>, deadline| {
        limit(session, deadline);
        let result = session.userauth_pubkey_file(user, None, file, passphrase);
        judge(result, endpoint)
    };
    let mut locked = Vec::new();
    for file in endpoint.key_files.iter().filter(|file| file.exists()) {
        match offer(file, None, deadline)? {
            Answer::Accepted => return Ok(true),
            Answer::Refused => refused.push(file.display().to_string()),
            Answer::Unreadable => locked.push(file),
        }
    }
    for file in locked {
        // The time that a person takes to type is not the host's.
        let passphrase = passphrase(file)?;
        match offer(file, passphrase.as_deref(), Deadline::after(LOGIN_LIMIT))? {
            Answer::Accepted => return Ok(true),
            Answer::Refused => refused.push(file.display().to_string()),
            Answer::Unreadable => refused.push(format!("{} (not unlocked)", file.display())),
        }
    }
    Ok(false)
}

fn passphrase(key: &Path) -> Result<Option<String>> {
    let question = format!("The passphrase of {}: ", key.display());
    secret::once(&question, || match HAS_LOGGED_IN.load(Ordering::Relaxed) {
        true => Ok(None),
        false => secret::ask(&question, "SSH_ASKPASS"),
    })
}

fn judge(result: Result<(), ssh2::Error>, endpoint: &Endpoint) -> Result<Answer> {
    let Err(error) = result else {
        return Ok(Answer::Accepted);
    };
    match error.code() {
        ErrorCode::Session(
            LIBSSH2_ERROR_TIMEOUT | LIBSSH2_ERROR_SOCKET_RECV | LIBSSH2_ERROR_SOCKET_SEND,
        ) => Err(error).context(unreachable(endpoint)),
        ErrorCode::Session(LIBSSH2_ERROR_FILE | LIBSSH2_ERROR_KEYFILE_AUTH_FAILED) => {
            Ok(Answer::Unreadable)
        }
        _ => Ok(Answer::Refused),
    }
}
