//! The database.

use std::fs;

use crate::server::Server;

pub const DATABASE: &str = "logs/jobs.db";

#[test]
fn a_damaged_database_is_left_untouched_and_so_is_its_backup() {
    let mut server = Server::with(&["m"]);
    server.ok("job matrix add idle say out A=1,2 -x 500");
    server.restart();
    server.ok("job add c say out");
    server.ok("job wait last");
    server.kill();
    let (path, backup) = (server.path(DATABASE), server.path("logs/jobs.previous"));
    let (whole, saved) = (fs::read(&path).unwrap(), fs::read(&backup).unwrap());

    for damaged in [&[], &whole[..whole.len() / 2], &b"not a database"[..]] {
        fs::write(&path, damaged).unwrap();
        assert!(server.refusal().contains("damaged"));
        assert!(fs::read(&path).unwrap() == damaged && fs::read(&backup).unwrap() == saved);
    }

    fs::copy(backup, path).unwrap();
    server.start();
    assert_eq!(server.column("jid").len(), 1000);
    assert_eq!(server.ok("job tag new"), "1002\n", "job 1001 has a log");
}

#[test]
fn a_newer_schema_is_refused() {
    let mut server = Server::with(&[]);
    server.kill();
    let database = rusqlite::Connection::open(server.path(DATABASE)).unwrap();
    database.pragma_update(None, "user_version", 99).unwrap();
    assert!(server.refusal().contains("schema version 99"));
}

#[test]
fn two_servers_cannot_share_a_database() {
    let mut server = Server::with(&[]);
    server.args.push("--address=second".into());
    assert!(server.refusal().contains("another server is already using"));
    server.ok("ping");
}
