//! Ways in which other job servers have failed their users. Those of Slurm are in `slurm.rs`.

use std::fs;

use formats::receipt::UNKNOWN_HOST_KEY;

use crate::server::{Server, eventually, exists, proc_figure};
use crate::storage::DATABASE;

#[test]
fn zeroed_blocks_in_the_store_are_reported() {
    let mut server = Server::with(&[]);
    let long = "word ".repeat(3000);
    server.ok(&format!("job matrix add c 'say {long}' out A=1,2 -x 200"));
    server.kill();
    let whole = fs::read(server.path(DATABASE)).unwrap();
    for start in (0..whole.len()).step_by(4096) {
        let mut damaged = whole.clone();
        damaged[start..][..4096].fill(0);
        fs::write(server.path(DATABASE), &damaged).unwrap();
        assert!(server.refusal().contains("damaged"), "at {start}");
        assert!(fs::read(server.path(DATABASE)).unwrap() == damaged);
    }
}

#[test]
fn a_server_restarts_on_any_history_and_a_half_written_change() {
    let mut server = Server::with(&["m"]);
    server.ok("job add c 'results r' out");
    server.ok("job add c 'exit 1' out --retry --max_failures 1");
    // A retry that came later would be the `last` job.
    server.drain();
    for line in [
        "job matrix add idle say out A=1,2,3",
        "job hold last",
        "job clone last -x 2",
        "job restart last",
        "job rm -f last",
    ] {
        server.ok(line);
    }
    server.fails("job wait 1", "Failed");
    let history = server.ok("job ls --json");

    // So large a change spills into the file before it commits.
    let size = || server.path(DATABASE).metadata().unwrap().len();
    let size_before = size();
    let mut add = server
        .client("job matrix add idle say out A=1 -x 100000")
        .spawn()
        .unwrap();
    eventually("the change", || size() > size_before);
    server.restart();
    add.wait().unwrap();
    let jobs = server.column("jid").len();
    assert!(
        jobs == 100_008 || server.ok("job ls --json") == history,
        "{jobs}"
    );
}

#[test]
fn adding_a_job_writes_no_more_when_the_queue_is_long() {
    let server = Server::with(&[]);
    let written = || proc_figure(server.process.as_ref().unwrap().id(), "io", "wchar:");
    let cost = || {
        let before = written();
        server.ok("job add c say out");
        written() - before
    };
    let at_first = cost();
    server.ok("job matrix add c say out A=1 -x 40000");
    assert!(cost() < 2 * at_first);
}

#[test]
fn a_sick_machine_eats_four_jobs_and_loses_none() {
    let server = Server::with(&["sick"]);
    server.ok("job matrix add c 'sick {MACHINE} sick' out A=1 -x 20");
    eventually("the diagnosis", || server.classes() == ["c-broken"]);
    assert!(String::from_utf8_lossy(&server.j("job ls").stderr).contains("has no machine"));
    server.ok("machine add sound c");
    server.ok("job wait 0");
    assert_eq!(server.calls("sick sick").len(), 4);
    assert_eq!(server.calls("sick sound").len(), 20);
}

#[test]
fn bad_input_bans_no_machine_and_is_not_retried_for_ever() {
    let server = Server::with(&["m"]);
    server.ok("job matrix add c 'exit 2' out A=1 -x 5");
    server.ok("job add c 'exit 1' out -x 5");
    server.ok("job add c 'gate g' out -x 5 --timeout 0.001");
    server.drain();
    assert_eq!(server.column("status"), ["Failed"; 15]);
    assert_eq!(server.classes(), ["c"]);
}

#[test]
fn a_hosts_restart_is_told_from_a_failed_experiment() {
    let server = Server::with(&["m"]);
    server.write("host-went-down", "");
    server.ok("job add c 'exit 1' out");
    server.ok("job add c 'rebooted {MACHINE}' out");
    server.drain();
    let errors = server.column("error");
    assert!(errors[0].starts_with("Exit status 1") && errors[1].starts_with("Host fault"));
    assert!(server.ok("machine ls --json").contains(r#""faults":1"#));
}

#[test]
fn stopping_a_job_leaves_no_process_here_and_no_run_there() {
    let server = Server::with(&["m"]);
    server.ok("job add c family out");
    server.ok("job add c 'hosted {MACHINE}' out");
    let family = ["child", "escaped", "bare"].map(|gate| server.at_gate(gate));
    server.ok("job rm 0");
    server.at_gate("watcher");
    assert_eq!(family.map(exists), [false; 3]);

    server.ok("job settimeout 0.001 1");
    server.drain();
    assert_eq!(server.calls("cancel"), ["cancel -- m ann run"]);
    assert_eq!(server.column("status"), ["Cancelled", "Failed"]);
}

#[test]
fn a_failed_copy_is_retried_without_the_experiment() {
    let server = Server::with(&["m"]);
    server.write("copy-error", "the link is down");
    server.ok("job matrix add c 'results {R}' out R=a,b");
    eventually("a second try", || server.calls("fetch").len() >= 2);
    assert_eq!(server.column("status"), ["Copy Results", "Waiting"]);

    server.write("copy-error", UNKNOWN_HOST_KEY);
    server.fails("job wait 1", "Failed");
    assert_eq!(server.classes(), ["error-unknown-host"]);
    fs::remove_file(server.path("copy-error")).unwrap();
    server.ok("job fetch 0");
    server.ok("machine mv c -m m");
    server.ok("job wait 0");
    assert_eq!(server.calls("results"), ["results a", "results b"]);
    assert_eq!(server.read("out/a.out"), "a\n");
}
