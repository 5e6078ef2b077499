//! Dialling a host and logging in.

use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use ssh2::{MethodType, Session};

use super::host_key::KnownKeys;
use super::{Endpoint, login};
use crate::wait::Deadline;

pub(super) const LOGIN_LIMIT: Duration = Duration::from_secs(15);
const DIAL_LIMIT: Duration = Duration::from_secs(6);
const KEEPALIVE_SECONDS: u32 = 10;

/// The host did not answer, or the link broke. Unlike a refusal, this may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub(super) String);

pub fn log_in(endpoint: &Endpoint) -> Result<(Session, OwnedFd)> {
    let deadline = Deadline::after(LOGIN_LIMIT);
    let known = KnownKeys::of(endpoint)?;
    let socket = dial(endpoint, deadline).with_context(|| unreachable(endpoint))?;

    let mut session = Session::new()?;
    session.set_tcp_stream(socket.try_clone()?);
    // A host has keys of several types, and must show one that we can check.
    let offered = session.supported_algs(MethodType::HostKey)?;
    session.method_pref(MethodType::HostKey, &known.prefer(offered).join(","))?;
    limit(&session, deadline);
    session.handshake().with_context(|| unreachable(endpoint))?;

    known.verify(session.host_key().context("the host showed no key")?.0)?;
    login::authenticate(&session, endpoint, deadline)?;
    session.set_keepalive(true, KEEPALIVE_SECONDS);
    Ok((session, socket))
}

fn dial(endpoint: &Endpoint, deadline: Deadline) -> Result<OwnedFd> {
    if let Some(proxy) = &endpoint.proxy {
        return proxy.dial(endpoint);
    }
    // The resolver has no timeout of its own.
    let (sender, receiver) = mpsc::channel();
    let name = (endpoint.address.clone(), endpoint.port);
    thread::spawn(move || sender.send(name.to_socket_addrs()));
    let addresses = (receiver.recv_timeout(deadline.remaining()))
        .context("no answer from the name server")??;

    let mut cause = anyhow!("the name has no address");
    for address in addresses.take_while(|_| !deadline.has_passed()) {
        match TcpStream::connect_timeout(&address, DIAL_LIMIT.min(deadline.remaining())) {
            Ok(socket) => return Ok(socket.set_nodelay(true).map(|()| socket.into())?),
            Err(error) => cause = error.into(),
        }
    }
    Err(cause)
}

pub(super) fn limit(session: &Session, deadline: Deadline) {
    // Zero would mean for ever.
    let millis = deadline.remaining().as_millis().max(1);
    session.set_timeout(millis.try_into().unwrap_or(u32::MAX));
}

pub fn unreachable(endpoint: &Endpoint) -> Unreachable {
    Unreachable(format!(
        "cannot reach {} ({}, port {}); check the name and port, and that the host is up and \
         runs sshd",
        endpoint.name, endpoint.address, endpoint.port
    ))
}
