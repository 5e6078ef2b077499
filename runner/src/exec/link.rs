//! Keeping in touch with a run's host, so that no single failed connection ends a run.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::lab::{Lab, Status};
use crate::remote::{Endpoint, Host, Unreachable};
use crate::target::HostName;
use crate::{ui, wait};

/// How long a host that has answered before may stay silent.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// How often one piece of work may lose its link. Large transfers could otherwise restart for ever.
const MOST_RETRIES: u32 = 5;

/// Makes the first connection. A mistyped name looks like a slow host, so this gives up soon.
pub fn open(connect: impl Fn() -> Result<Host>) -> Result<Host> {
    for pause in [500, 1500].map(Duration::from_millis) {
        match connect() {
            Err(error) if error.is::<Unreachable>() => thread::sleep(pause),
            result => return result,
        }
    }
    connect()
}

/// Makes another connection to a host that has answered before.
pub fn reopen(endpoint: &Endpoint) -> Result<Host> {
    wait::until(&endpoint.name, PATIENCE, || {
        // A network may be down for a while, but a lab that is switched off is not coming back.
        if let Ok(HostName::Lab(name)) = endpoint.name.parse() {
            let is_up = matches!(Lab::named(&name)?.status()?, Status::Up(_));
            ensure!(is_up, "{} has stopped", endpoint.name);
        }
        Host::attempt(endpoint)
    })
}

/// Does `work`, and does it again on a new connection if the link drops meanwhile.
pub fn persist<T>(host: &mut Host, mut work: impl FnMut(&Host) -> Result<T>) -> Result<T> {
    for _ in 0..MOST_RETRIES {
        match work(host) {
            Err(error) if error.is::<Unreachable>() => {
                ui::warn(format_args!("{error}. Reconnecting"));
                *host = reopen(host.endpoint())?;
            }
            result => return result,
        }
    }
    work(host)
}
