//! Nobody but its owner reaches a run.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::lab::{Lab, words};

const NOBODY: u32 = 65534;
/// gdb's question of why the target has stopped.
const WHY_STOPPED: &str = "$?#3f";

#[test]
fn a_secret_is_recorded_by_name_alone() {
    let lab = &Lab::shared();
    let line = "run lab sim -v 256M --env TOKEN --results_dir secret -- sh -c";
    let mut runner = lab.runner();
    runner.args(words(line, &["echo $TOKEN | tr a-z A-Z"]));
    let ended = runner.env("TOKEN", "swordfish").output().unwrap();
    assert_eq!(ended.stdout, b"SWORDFISH\n", "{ended:?}");

    let params: serde_json::Value = lab.results("secret").read("params").parse().unwrap();
    assert_eq!(params["env"], serde_json::json!([["TOKEN", null]]));
    assert_eq!(params["guest_kernel"], "default");
    assert_eq!(params["runner_commit"].as_str(), option_env!("COMMIT"));
    let on_host = "sudo grep -rlD skip swordfish /var/lib/0sim/runs /run/0sim vm_shared; true";
    assert_eq!(lab.shell(on_host), "");
}

#[test]
fn a_debugged_guest_is_out_of_others_reach() {
    let lab = &Lab::shared();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    drop(listener);
    let mut running = lab.start(&format!(
        "run lab sim -v 256M --gdb {port} --results_dir debugged -- true"
    ));
    running.await_line("In gdb");

    let qemu = lab.shell("cat $(grep -ls ^qemu /proc/[0-9]*/comm | sed s/comm/status/)");
    assert!(qemu.contains("Seccomp:\t2") && qemu.contains("CapEff:\t0000000000000000"));
    assert!(!qemu.contains("Uid:\t0"), "{qemu}");
    let open_to_others = "sudo find /dev/zerosim /dev/kvm-simclock /run/0sim /var/lib/0sim/runs \
        /var/lib/0sim/snapshots vm_shared/results ! -type d -perm /077 2> /dev/null; true";
    assert_eq!(lab.shell(open_to_others), "");

    // Only root can be someone else.
    if rustix::process::geteuid().is_root() {
        let script = format!(
            "exec 3<> /dev/tcp/127.0.0.1/{port}; printf '{WHY_STOPPED}' >&3; timeout 60 head -c 1 <&3"
        );
        let mut stranger = Command::new("bash");
        stranger.args(["-c", &script]).uid(NOBODY).current_dir("/");
        assert_eq!(stranger.output().unwrap().stdout, b"");
        running.await_line("warning: refused a debugger");
    }

    let mut gdb = TcpStream::connect(("127.0.0.1", port)).unwrap();
    gdb.write_all(WHY_STOPPED.as_bytes()).unwrap();
    let mut reply = Vec::new();
    let mut replies = BufReader::new((&gdb).take(999));
    replies.read_until(b'#', &mut reply).unwrap();
    assert!(reply.windows(2).any(|word| word == b"$T"), "{reply:?}");
    gdb.write_all(b"+$c#63").unwrap();
    running.end().expect(0, "");
}
