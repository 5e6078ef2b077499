//! The patched kernel on an Intel processor, as Bochs emulates one. The lab has only AMD-V.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use formats::event::Event;
use formats::job::Job;
use formats::paths;
use formats::summary::{Outcome, Summary};
use runner::kernel::{KernelOptions, Recipe};
use runner::programs::{self, SUPERVISOR};
use runner::workstation::packages;

const PACKAGES: &[&str] = &[
    "bochs",
    "bochs-term",
    "bochsbios",
    "bsdutils",
    "busybox-static",
    "cpio",
    "e2fsprogs",
    "isolinux",
    "qemu-system-x86",
    "syslinux-common",
    "vgabios",
    "xorriso",
];
/// Bochs wants a terminal, and starts in its debugger.
const BOCHS: &str = "printf 'continue\\nquit\\n' > debugger
    TERM=vt100 script --quiet --command 'timeout 1h bochs -q -f bochsrc -rc debugger' screen";
/// Twice the host's memory.
const EXPERIMENT: &str = "clock_check lab sim 1G 1 --faults --dry_run";

#[test]
#[ignore = "slow"]
fn an_overcommitted_guest_keeps_time_under_vmx() {
    packages::require(PACKAGES).unwrap();
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("intel");
    let _ = fs::remove_dir_all(&dir);
    pack_host(&dir, &[job(0, &[]), job(1, &["--disable_tsc"])]);
    shell(&dir, BOCHS, &[]);

    let console = fs::read_to_string(dir.join("console")).unwrap();
    println!("{console}");
    assert!(console.contains("The self-test passed."));
    assert!(!console.contains("Call Trace:"));

    let events = fs::read_to_string(dir.join("events")).unwrap();
    let [hidden, shown] = &events.lines().map(completed).collect::<Vec<_>>()[..] else {
        panic!("{events}");
    };
    let fact = |run: &Summary, name: &str| run.workload[name].as_f64().unwrap();
    let fault = |run| fact(run, "fault_residue_cycles");
    let sleep_error = |run| (fact(run, "faulting_sleep_seconds") - 1.0).abs();
    assert!(hidden.stored_bytes_peak > 0);
    assert_eq!(hidden.fidelity.marks, [""; 0]);
    assert!(fault(hidden) * 20.0 < fault(shown));
    assert!(sleep_error(hidden) < 0.01 && sleep_error(shown) > 0.01);
}

fn job(index: usize, flags: &[&str]) -> Job {
    let mut runner = Command::new(env!("CARGO_BIN_EXE_runner"));
    let output = runner.args(EXPERIMENT.split(' ')).args(flags).output();
    Job {
        stem: index.to_string(),
        ..serde_json::from_slice(&output.unwrap().stdout).unwrap()
    }
}

fn pack_host(dir: &Path, jobs: &[Job]) {
    let put = |path: &str, contents: &[u8]| {
        let path = dir.join("root").join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut options = File::options();
        let file = options.write(true).create_new(true).mode(0o755).open(path);
        file.unwrap().write_all(contents).unwrap();
    };
    let recipe = Recipe::new(&KernelOptions::default()).unwrap();
    let self_tests = recipe.build_self_tests().unwrap();
    let clock_test = self_tests
        .iter()
        .find(|path| path.ends_with("simclock_test"));

    put("init", include_bytes!("init.sh"));
    put("simclock_test", &fs::read(clock_test.unwrap()).unwrap());
    put(paths::SUPERVISOR, SUPERVISOR);
    put(paths::GUEST_INITRAMFS, &programs::initramfs().unwrap());
    for job in jobs {
        let path = format!("jobs/{}", job.stem);
        put(&path, &serde_json::to_vec(job).unwrap());
    }
    fs::write(dir.join("bochsrc"), include_str!("bochsrc")).unwrap();

    let kernel = recipe.build().unwrap();
    let script = include_str!("pack.sh");
    shell(dir, script, &[&kernel.image(), &kernel.modules()]);
}

fn shell(dir: &Path, script: &str, args: &[&Path]) {
    let mut sh = Command::new("sh");
    sh.args(["-c", script, "sh"]).args(args).current_dir(dir);
    let status = sh.stdin(Stdio::null()).stdout(Stdio::null()).status();
    assert!(status.unwrap().success(), "{script}");
}

fn completed(line: &str) -> Summary {
    let Event::End(summary) = serde_json::from_str(line).unwrap() else {
        panic!("{line}");
    };
    println!("{:?}\n{:?}", summary.fidelity, summary.workload);
    assert_eq!(summary.outcome, Outcome::Completed, "{line}");
    *summary
}
