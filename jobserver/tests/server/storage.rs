//! The database, and the folder that holds it.

use std::fs;

use crate::server::{Server, eventually, exists};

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

#[test]
fn a_server_whose_files_are_deleted_says_so_and_stops() {
    for name in ["logs", DATABASE, "logs/steps"] {
        let mut server = Server::with(&["m"]);
        server.ok("job add c 'gate g' out");
        let job = server.at_gate("g");
        let path = server.path(name);
        if path.is_dir() {
            fs::remove_dir_all(path).unwrap();
        } else {
            fs::remove_file(path).unwrap();
        }
        assert!(!server.j("job tag new").status.success(), "{name}");

        let process = server.process.as_mut().unwrap();
        eventually("the server stops", || process.try_wait().unwrap().is_some());
        assert_eq!(process.wait().unwrap().code(), Some(1));
        let log = server.read("server.log");
        let complaint = log.lines().find(|line| line.contains("has been deleted"));
        assert!(complaint.is_some_and(|line| line.contains(name)), "{log}");
        assert!(exists(job));
    }
}

#[test]
fn a_full_disk_is_named_until_it_has_room_and_loses_no_job() {
    let mut server = Server::new("");
    let script = r#"mkdir logs && mount -t tmpfs -o size=1m,mode=700 logs logs && exec "$@""#;
    let mut unshare = server.command("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]);
    unshare.arg(env!("CARGO_BIN_EXE_expjobserver"));
    let process = unshare.args(&server.args).spawn().unwrap();
    let filler = format!("/proc/{}/cwd/logs/filler", process.id());
    server.process = Some(process);
    eventually("the server answers", || server.j("ping").status.success());
    server.ok("machine add m c");
    server.ok("job add c 'gate g' out");
    let job = server.at_gate("g");

    fs::write(&filler, vec![0; 1 << 20]).unwrap_err();
    server.write("g", "");
    eventually("the job's end", || !exists(job));
    let warnings = || String::from_utf8(server.j("job ls").stderr).unwrap();
    assert!(warnings().contains("No space left"), "{}", warnings());

    fs::remove_file(filler).unwrap();
    server.ok("job wait 0 --timeout 2");
    eventually("no warning", || warnings().is_empty());
}

#[test]
fn a_job_whose_folder_is_deleted_is_named_and_can_be_removed() {
    let server = Server::with(&["m"]);
    server.ok("job add c 'gate g' out");
    server.at_gate("g");
    let step = server.path("logs/steps").read_dir().unwrap().next();
    fs::remove_dir_all(step.unwrap().unwrap().path()).unwrap();
    server.write("g", "");
    eventually("the warning", || {
        String::from_utf8_lossy(&server.j("job ls").stderr).contains("`j job rm 0`")
    });
    server.ok("job rm 0");
    server.drain();
    assert_eq!(server.column("status"), ["Cancelled"]);
}
