//! Who may connect or read the files, and how much they may send.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;

use crate::server::{Server, eventually};

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn the_socket_and_all_files_are_the_owners_alone() {
    let server = Server::with(&["m"]);
    server.ok("job add c say out");
    server.drain();
    assert_eq!(mode(server.path("0sim/jobserver/socket")), 0o600);
    assert_eq!(mode(server.path("logs")), 0o700);
    assert!(server.path("logs/0-say.err").exists());
    for entry in server.path("logs").read_dir().unwrap() {
        let path = entry.unwrap().path();
        assert_eq!(mode(&path) & 0o077, 0, "{path:?}");
    }
}

#[test]
fn files_that_were_left_open_are_closed_but_the_users_own_are_not() {
    let mut server = Server::with(&["m"]);
    server.ok("job add c say out");
    server.drain();
    server.write("logs/slurm.log", "");
    let files = ["0-say", "0-say.err", "slurm.log", "jobs.db", "steps"];
    let logs = server.path("logs");
    for name in files.iter().chain(&["."]) {
        chmod(logs.join(name), 0o775);
    }
    server.restart();
    assert_eq!(files.map(|name| mode(logs.join(name))), [0o700; 5]);
    assert_eq!(mode(&logs), 0o700);

    server.write("logs/2020-notes", "");
    chmod(logs.join("2020-notes"), 0o644);
    chmod(&logs, 0o777);
    server.restart();
    assert_eq!((mode(&logs), mode(logs.join("2020-notes"))), (0o755, 0o644));

    // As /tmp is.
    server.kill();
    chmod(&logs, 0o1777);
    assert!(server.refusal().contains("other accounts can write"));
    assert_eq!(mode(&logs), 0o1777);
}

#[test]
fn a_program_that_has_taken_the_servers_port_learns_nothing() {
    let mut server = Server::new("--address 127.0.0.1:0");
    server.process = Some(server.spawn());
    eventually("the address", || server.read("server.log").ends_with('\n'));
    let log = server.read("server.log");
    let real = TcpStream::connect(log.split_whitespace().last().unwrap()).unwrap();
    let greeting = BufReader::new(real).lines().next().unwrap().unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut j = server.client(&format!("--address {address} var set TOKEN swordfish"));
    let j = j.stderr(Stdio::piped()).spawn().unwrap();
    let mut stream = listener.accept().unwrap().0;
    writeln!(stream, "{greeting}\n{{\"Ok\":null}}").unwrap();
    let mut heard = String::new();
    stream.read_to_string(&mut heard).unwrap();
    assert!(!heard.is_empty() && !heard.contains("swordfish"), "{heard}");
    assert!(!j.wait_with_output().unwrap().status.success());
}

#[test]
fn another_accounts_socket_is_not_trusted() {
    // Only root can give a file away.
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let server = Server::with(&[]);
    std::os::unix::fs::chown(server.path("0sim/jobserver/socket"), Some(1234), None).unwrap();
    server.fails("var set TOKEN swordfish", "belongs to another account");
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
        chmod(server.path("guess"), mode);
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
