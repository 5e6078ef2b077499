//! Lending a guest's gdb stub to a port on the workstation.
//!
//! The stub includes QEMU's monitor, and any account can reach a port, so each caller is checked.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;

use anyhow::{Context, Result};
use procfs::net::{self, TcpNetEntry};
use rustix::process::geteuid;

use super::{link, supervisor};
use crate::remote::Endpoint;
use crate::ui;

pub fn serve(port: u16, endpoint: Endpoint) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}; free it, or choose another"))?;
    thread::spawn(move || {
        for debugger in listener.incoming().flatten() {
            if let Err(error) = relay(&debugger, &endpoint) {
                ui::warn(format_args!("{error:#}"));
            }
        }
    });
    ui::note(format_args!(
        "In gdb, `target remote 127.0.0.1:{port}` attaches, and `continue` lets the guest go on"
    ));
    Ok(())
}

fn relay(mut debugger: &TcpStream, endpoint: &Endpoint) -> Result<()> {
    let caller = caller(debugger).context("refused a debugger whose account is unknown")?;
    anyhow::ensure!(
        caller == geteuid().as_raw() || caller == 0,
        "refused a debugger of another account, uid {caller}"
    );
    debugger.set_nodelay(true)?;
    let host = link::reopen(endpoint)?;
    // Its leaving is no error, and another may come.
    let _ = host.converse(&supervisor::connect("debugger"), debugger, &mut debugger);
    Ok(())
}

/// The uid that owns the other end of a loopback connection.
fn caller(connection: &TcpStream) -> Option<u32> {
    let (theirs, ours) = (connection.peer_addr().ok()?, connection.local_addr().ok()?);
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    // A socket that has been closed has no inode, and is listed as root's.
    let is_other_end = |socket: &TcpNetEntry| {
        socket.inode != 0
            && (plain(socket.local_address), plain(socket.remote_address)) == (theirs, ours)
    };
    let mut sockets = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    sockets.find(is_other_end).map(|socket| socket.uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_is_known_only_while_it_is_there() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (connection, _) = listener.accept().unwrap();
        assert_eq!(caller(&connection), Some(geteuid().as_raw()));
        drop(client);
        assert_eq!(caller(&connection), None);
    }
}
