//! Who may connect, and how much they may send.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use crate::server::{Server, eventually};

#[test]
fn the_socket_and_the_database_are_the_owners_alone() {
    let server = Server::with(&[]);
    server.ok("job tag new");
    for file in [
        "0sim/jobserver/socket",
        "logs/jobs.db",
        "logs/jobs.db-journal",
        "logs/steps",
    ] {
        let mode = server.path(file).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{file}");
    }
}

#[test]
fn a_socket_may_have_a_long_path_but_never_replaces_a_file_or_a_server() {
    let mut server = Server::new("");
    let address = format!("{}/socket", "deep".repeat(40));
    server
        .env
        .push(("EXPJOBSERVER_ADDRESS", address.clone().into()));
    server.start();
    server.ok(&format!("--address {address} ping"));

    server.args[1] = "other-logs".into();
    assert!(server.refusal().contains("another server"));
    server.write("notes", "mine");
    server.args.push("--address=notes".into());
    assert!(server.refusal().contains("not a socket"));
    assert_eq!(server.read("notes"), "mine");
}

#[test]
fn tcp_needs_the_secret_from_a_private_file() {
    let mut server = Server::new("--address 127.0.0.1:0");
    server.process = Some(server.spawn());
    eventually("the address", || server.read("server.log").ends_with('\n'));
    let log = server.read("server.log");
    let ping = format!("--address {} ping", log.split_whitespace().last().unwrap());
    server.ok(&ping);

    server.fails(
        &format!("{ping} --secret_file absent"),
        "cannot read the secret",
    );
    server.write("guess", &"0".repeat(32));
    for (mode, words) in [(0o644, "chmod 600"), (0o600, "the secret is wrong")] {
        fs::set_permissions(server.path("guess"), Permissions::from_mode(mode)).unwrap();
        server.fails(&format!("{ping} --secret_file guess"), words);
    }
}

#[test]
fn an_idle_connection_holds_up_nobody_and_a_flood_is_refused() {
    let socket = tempfile::tempdir().unwrap();
    let socket = socket.path().join("socket");
    let mut server = Server::new("");
    server
        .env
        .push(("EXPJOBSERVER_ADDRESS", socket.clone().into()));
    server.start();

    let mut idle = UnixStream::connect(socket).unwrap();
    server.ok("job add c say out");
    idle.write_all(b"[]\n").unwrap();
    idle.write_all(&vec![b' '; (4 << 20) + 1]).unwrap();
    let answer = BufReader::new(idle).lines().nth(1).unwrap().unwrap();
    assert!(answer.contains("limit of 4 MiB"), "{answer}");
    server.ok("ping");
}
