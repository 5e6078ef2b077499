//! Killing the server, and whatever else a job depends on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::server::{Server, eventually, exists, kill, proc_figure};

const KILLS: usize = 200;
const SEED: u64 = 0x0517;
const MACHINES: [&str; 3] = ["a", "b", "c"];

#[test]
fn no_kill_loses_repeats_or_crowds_a_job() {
    let mut server = Server::with(&MACHINES);
    server.kill();
    let is_over = AtomicBool::new(false);
    let is_amid = |what| {
        MACHINES
            .iter()
            .any(|suffix| server.path(&format!("{what}-{suffix}")).exists())
    };
    let (mut amid_runs, mut amid_copies) = (0, 0);

    let (acknowledged, cut_short) = thread::scope(|scope| {
        let adder = scope.spawn(|| {
            let (mut acknowledged, mut cut_short) = (Vec::new(), 0);
            for name in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let output = server.j(&format!("job add c 'work {{MACHINE}} {name}' out"));
                match str::from_utf8(&output.stdout).unwrap().strip_prefix("OK: ") {
                    Some(id) => acknowledged.push((id.trim().to_owned(), name)),
                    None if String::from_utf8_lossy(&output.stderr).contains("may or may not") => {
                        cut_short += 1;
                    }
                    None => {}
                }
                thread::sleep(Duration::from_millis(30));
            }
            (acknowledged, cut_short)
        });
        let mut random = fastrand::Rng::with_seed(SEED);
        for _ in 0..KILLS {
            let mut process = server.spawn();
            // One kill in ten may fall while the server is starting.
            if random.u8(..10) > 0 {
                eventually("the server answers", || server.j("ping").status.success());
            }
            thread::sleep(Duration::from_micros(random.u64(..100_000)));
            assert_eq!(process.try_wait().unwrap(), None);
            process.kill().unwrap();
            amid_runs += usize::from(is_amid("busy"));
            amid_copies += usize::from(is_amid("copying"));
            process.wait().unwrap();
        }
        is_over.store(true, Ordering::Relaxed);
        adder.join().unwrap()
    });
    let jobs = acknowledged.len();
    println!("{jobs} jobs; kills amid adds: {cut_short}, runs: {amid_runs}, copies: {amid_copies}");
    assert!(cut_short > 0 && amid_runs > 0 && amid_copies > 0);

    server.start();
    server.ok("job wait --timeout 10");
    let rows = server.stat("--after 0 --jid --cmd");
    for (id, name) in &acknowledged {
        let row = rows.iter().find(|row| row["jid"] == *id).unwrap();
        assert_eq!(row["cmd"], format!("work {{MACHINE}} {name}"));
        assert_eq!(server.read(&format!("out/{name}.out")), format!("{name}\n"));
    }
    let runs = server.calls("work");
    let names: BTreeSet<_> = runs.iter().map(|call| call.rsplit(' ').next()).collect();
    assert_eq!((runs.len(), names.len()), (rows.len(), rows.len()));
    assert_eq!(server.read("shared"), "");
}

#[test]
fn a_running_job_is_adopted_and_keeps_its_machine() {
    let mut server = Server::with(&["m"]);
    server.ok("job matrix add c 'gate {G}' out G=a,b,c");
    let first = server.at_gate("a");
    server.restart();
    assert_eq!(server.column("status"), ["Running", "Waiting", "Waiting"]);
    server.ok("job rm 1");
    let second = server.at_gate("b");
    assert!(!exists(first));

    server.kill();
    server.write("b", "");
    eventually("the job's end", || !exists(second));
    server.write("c", "");
    server.start();
    server.drain();
    assert_eq!(server.column("status"), ["Cancelled", "Done", "Done"]);
}

#[test]
fn a_run_is_rejoined_when_its_runner_or_its_step_runner_is_killed() {
    for generations in 0..2 {
        let server = Server::with(&["m"]);
        server.ok("job add c 'hosted {MACHINE}' out");
        let runner = server.at_gate("watcher");
        let parent = proc_figure(runner, "status", "PPid:").try_into().unwrap();
        kill([runner, parent][generations]);
        server.ok("job wait 0");
        assert_eq!(server.calls("attach"), ["attach -- m ann run"]);
        assert_eq!(server.read("out/run.out"), "run\n");
    }
}
