//! The user's own programs: `run`, `shell` and snapshots.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;

use formats::paths::{SNAPSHOT_DISKS, SNAPSHOTS};
use formats::size::{GIB, MIB};
use formats::summary::Outcome;
use runner::kernel::Source;

use crate::lab::{Lab, words};

const AWKWARD: &str = "a b'c\"d $(reboot) \\n é\n-*:";
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

#[test]
fn text_stays_text_and_the_status_is_passed_on() {
    let lab = &Lab::shared();
    fs::write(lab.dir.path().join(AWKWARD), "contents").unwrap();
    let script = r#"printf '%s|' "$1" "$NAME"; cat "$1" >&2; cat /sys/devices/system/node/node1/distance > "$1"; exit 42"#;
    let variable = format!("NAME={AWKWARD}");
    let line = "run lab sim --node 512M:1:10,40 --node 1:0:40,10 --monitor smaps --results_dir own";
    let more = [
        "--copy",
        AWKWARD,
        "--collect",
        AWKWARD,
        "--env",
        &variable,
        "--",
        "sh",
        "-c",
        script,
        "sh",
        AWKWARD,
    ];
    let ended = lab
        .start_words(&words(line, &more))
        .end()
        .expect(42, "contents");
    assert_eq!(ended.stdout, format!("{AWKWARD}|{AWKWARD}|"));

    let run = lab.results("own");
    assert_eq!(run.summary.outcome, Outcome::Failed);
    assert_eq!(
        (run.read("out"), &*run.read("err")),
        (ended.stdout, "contents")
    );
    let collected = run.json.with_extension("collected").join(AWKWARD);
    assert_eq!(fs::read_to_string(collected).unwrap(), "40 10\n");
    lab.shell("! ls /var/lib/0sim/uploads/*");
}

#[test]
fn a_snapshot_keeps_every_byte_and_a_damaged_one_is_refused() {
    let lab = &Lab::shared();
    lab.succeed("stress lab sim 2 1 -s 64M --save filled");
    lab.succeed("stress lab sim 2 1 --seed 2 --restore filled --results_dir restored");
    let summary = lab.results("restored").summary;
    assert_eq!(summary.workload["inherited_bytes"], 64 << 20);
    assert_eq!(summary.fidelity.marks, [""; 0]);

    let restore = |size| {
        lab.start(&format!("run lab sim -v {size} --restore filled -- true"))
            .end()
    };
    let listed = || lab.succeed("snapshot ls lab sim").stdout;
    assert!(listed().contains("--vm_size 2G --cores 1"));
    restore(4).expect(2, "--vm_size 2G --cores 1");
    lab.shell(&format!("sudo truncate --size -1 {SNAPSHOTS}/filled"));
    restore(2).expect(2, "cut short");

    lab.succeed("snapshot rm lab sim filled");
    assert!(!listed().contains("filled"));
    assert_eq!(lab.shell(&format!("sudo ls {SNAPSHOT_DISKS}")), "");
}

#[test]
#[ignore = "slow"]
fn a_gigabyte_of_output_passes_through() {
    let lab = Lab::patched();
    let line = "run lab sim -v 1 --results_dir flood -- head -c 1G /dev/zero";
    let mut runner = lab.runner();
    let mut runner = runner
        .args(words(line, &[]))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdout = runner.stdout.take().unwrap();
    // Short of the end by more than a pipe holds, so that the runner is still there.
    let early = io::copy(&mut (&mut stdout).take(GIB - MIB), &mut io::sink()).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", runner.id())).unwrap();
    let peak_kib = status
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next();
    assert!(
        peak_kib.unwrap().parse::<u64>().unwrap() < 100 << 10,
        "{status}"
    );
    assert_eq!(early + io::copy(&mut stdout, &mut io::sink()).unwrap(), GIB);
    assert!(runner.wait().unwrap().success());
}

#[test]
#[ignore = "slow"]
fn a_shell_has_our_terminal() {
    use rustix::process::{Pid, Signal, kill_process};
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use rustix::termios::{LocalModes, tcgetattr, tcgetwinsize, tcsetwinsize};

    let lab = Lab::patched();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = fs::File::from(openpt(flags).unwrap());
    unlockpt(&terminal).unwrap();
    let side = || ioctl_tiocgptpeer(&terminal, flags).unwrap();
    let mut shell = (lab
        .runner()
        .args(words("shell lab sim -v 1 --timeout 10m", &[])))
    .stdin(side())
    .stdout(side())
    .spawn()
    .unwrap();
    let converse = |keys: &str, answer: &str| {
        (&terminal).write_all(keys.as_bytes()).unwrap();
        let (mut seen, mut byte) = (Vec::new(), [0]);
        while !seen.ends_with(answer.as_bytes()) {
            (&terminal).read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
    };

    converse("", "~# ");
    let mut size = tcgetwinsize(&terminal).unwrap();
    (size.ws_row, size.ws_col) = (40, 120);
    tcsetwinsize(&terminal, size).unwrap();
    kill_process(Pid::from_child(&shell), Signal::WINCH).unwrap();
    converse("sleep 2; sh -c 'stty size; exec sleep 9999'\r", "40 120");
    converse("\x03", "~# ");
    converse("exit 7\r", "exit");
    assert_eq!(shell.wait().unwrap().code(), Some(7));
    assert!(
        tcgetattr(&terminal)
            .unwrap()
            .local_modes
            .contains(LocalModes::ECHO)
    );
}

#[test]
#[ignore = "slow"]
fn the_examples_run_as_they_are() {
    let lab = Lab::patched();
    let run = |name: &str| {
        let file = Path::new(EXAMPLES).join(name).with_extension("toml");
        let line = format!("run lab sim --results_dir {name} --file");
        let ended = lab
            .start_words(&words(&line, &[file.to_str().unwrap()]))
            .end();
        (ended.expect(0, "").stdout, lab.results(name))
    };
    assert!(run("fill").1.read("smaps").contains("/usr/bin/dd"));
    assert!(run("cxl").0.contains("node 2 cpus:\n"));
    let (out, pgbench) = run("pgbench");
    assert!(out.contains("processed: 400/400"), "{out}");
    assert!(pgbench.lines::<u64>("commits").last() > Some(&400));
}

#[test]
#[ignore = "slow"]
fn a_debugger_stops_the_guests_clock() {
    let lab = Lab::patched();
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut running = lab.start(&format!(
        "run lab sim -v 1 --gdb {port} --results_dir gdb -- sleep 10"
    ));
    running.await_line("In gdb");

    let mut gdb = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let pause = |seconds| std::thread::sleep(std::time::Duration::from_secs(seconds));
    gdb.write_all(b"$c#63").unwrap();
    running.await_line("Waiting for the debugger: done");
    pause(3);
    gdb.write_all(b"\x03").unwrap();
    let mut reply = Vec::new();
    BufReader::new((&gdb).take(999))
        .read_until(b'#', &mut reply)
        .unwrap();
    assert!(reply.windows(4).any(|word| word == b"$T02"), "{reply:?}");
    pause(60);
    gdb.write_all(b"+$c#63").unwrap();

    running.end().expect(0, "");
    let summary = lab.results("gdb").summary;
    assert!(
        summary.wall_seconds > 60.0 && summary.guest_seconds < 15.0,
        "{summary:?}"
    );
}

#[test]
#[ignore = "builds a second kernel"]
fn an_edit_to_a_tree_reaches_the_guest_with_its_modules() {
    let lab = Lab::patched();
    let tree = lab.dir.path().join("linux");
    fs::create_dir(&tree).unwrap();
    runner::kernel::release::usual()
        .unwrap()
        .unpack(&tree)
        .unwrap();
    let log = || {
        let line = "run lab sim -v 64 --kernel linux -- sh -c";
        let running = lab.start_words(&words(line, &["modprobe kunit && test -d /sys/kernel/mm/ksm -a -d /sys/kernel/tracing/events && dmesg"]));
        running.end().expect(0, "").stdout
    };
    assert!(log().contains("Kernel command line:"));

    let main = tree.join("init/main.c");
    let text = fs::read_to_string(&main).unwrap();
    fs::write(main, text.replace("Kernel command line", "Edited line")).unwrap();
    let edited = Source::named(&tree).unwrap().stamp;
    assert!(log().contains("Edited line:"));
    assert_eq!(Source::named(&tree).unwrap().stamp, edited);
}
