//! Staying in a guest: `--keep`, `exec`, further shells, and input.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use formats::summary::Kept;

use crate::lab::{Lab, words};

/// The status and output of a runner that is given `input`.
fn fed(lab: &Lab, line: &str, input: &[u8]) -> (Option<i32>, Vec<u8>) {
    let path = lab.dir.path().join("input");
    fs::write(&path, input).unwrap();
    let mut runner = lab.runner();
    runner
        .args(words(line, &[]))
        .stdin(File::open(path).unwrap());
    let output = runner.output().unwrap();
    eprintln!("{}", String::from_utf8_lossy(&output.stderr));
    (output.status.code(), output.stdout)
}

#[test]
fn a_kept_guest_takes_commands_until_it_crashes_and_is_cancelled() {
    let lab = &Lab::shared();
    let bytes: Vec<u8> = (0..=250).cycle().take(1 << 20).collect();
    let line = "run lab sim -v 1 -i --keep --results_dir kept -- tee saved /no/such/file";
    assert!(fed(lab, line, &bytes) == (Some(1), bytes.clone()));
    assert_eq!(lab.results("kept").summary.kept, Some(Kept::Running));
    let status = || lab.succeed("status lab sim").stdout;
    assert!(status().contains("  kept  "));
    lab.start("run lab sim -v 1 -- true")
        .end()
        .expect(3, "a kept guest");

    let waiting = lab.start_words(&words(
        "exec lab sim -- sh -c",
        &["until [ -e go ]; do sleep 1; done; exit 7"],
    ));
    assert!(fed(lab, "exec lab sim -i -- cat saved -", &bytes) == (Some(0), bytes.repeat(2)));
    assert_eq!(
        fed(lab, "shell lab sim", b"tty && touch go; exit 5\n").0,
        Some(5)
    );
    waiting.end().expect(7, "");
    lab.script("exec lab sim", "sleep 999 &> /dev/null &");
    let reaped = "pkill -x sleep; timeout 30 sh -c 'while pgrep -x sleep; do :; done'";
    lab.script("exec lab sim", reaped);
    // Not in bash, which unblocks SIGCHLD for itself.
    lab.succeed("exec lab sim -- grep -x SigBlk:.0* /proc/self/status");
    lab.start("exec lab sim -- absent")
        .end()
        .expect(127, "absent");

    let crash = words("exec lab sim -- sh -c", &["echo c > /proc/sysrq-trigger"]);
    lab.start_words(&crash).end().expect(1, "crashed");
    lab.start("exec lab sim -- true")
        .end()
        .expect(2, "runner gdb");
    lab.succeed("cancel lab sim");
    assert!(!status().contains("  kept  "));
    lab.start("exec lab sim -- true").end().expect(2, "--keep");
}

#[test]
fn a_guest_that_crashes_is_kept_paused_until_its_deadline() {
    let lab = &Lab::shared();
    let line = "run lab sim -v 1 --keep_for 20s --results_dir crash -- sh -c";
    let crash = lab.start_words(&words(line, &["echo c > /proc/sysrq-trigger"]));
    crash.end().expect(1, "sysrq triggered crash");
    assert_eq!(lab.results("crash").summary.kept, Some(Kept::Paused));
    let is_kept = |_| {
        thread::sleep(Duration::from_secs(1));
        lab.succeed("status lab sim").stdout.contains("paused")
    };
    assert!((0..120).map(is_kept).any(|is_kept| !is_kept));
}

#[test]
fn a_command_that_has_all_its_input_outlives_its_runner() {
    let lab = &Lab::shared();
    let line = "run lab sim -v 1 -i -- sh -c";
    let script = "cat; echo read >&2; until [ -e go ]; do sleep 1; done; sleep 5";
    let mut running = lab.start_words(&words(line, &[script]));
    running.await_line("read");
    running.child.kill().unwrap();
    running.child.wait().unwrap();
    let attached = lab.start("attach lab sim --results_dir marked");
    lab.succeed("exec lab sim -- touch go");
    attached.end().expect(0, "");

    let marks = lab.results("marked").summary.fidelity.marks;
    assert!(
        marks.iter().any(|mark| mark.contains("runner exec")),
        "{marks:?}"
    );
}

#[test]
#[ignore = "slow"]
fn a_snapshot_leaves_visitors_out_and_keeps_its_layers() {
    let lab = Lab::patched();
    let line = "run lab sim -v 1 --package tree --save visited --detach -- sh -c";
    lab.start_words(&words(line, &["until [ -e go ]; do sleep 1; done"]))
        .end()
        .expect(0, "");
    let visitor = lab.start_words(&words("exec lab sim -- sh -c", &["touch go; exec yes"]));
    let mut stdout = visitor.child.stdout.unwrap();
    std::io::copy(&mut stdout, &mut std::io::sink()).unwrap();
    lab.succeed("attach lab sim");
    lab.shell("sudo rm /var/lib/0sim/guest/layer-* /var/lib/0sim/guest/vmlinuz.modules");
    let script = "echo 3 > /proc/sys/vm/drop_caches; modprobe zram; tree --version; ! pgrep -x yes";
    lab.script("run lab sim -v 1 --restore visited", script);
}
