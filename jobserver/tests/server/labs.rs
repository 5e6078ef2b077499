//! A real study: the real runner, two labs, and the misfortunes that a study meets.

use std::path::Path;
use std::process::Output;
use std::{fs, thread, time};

use formats::summary::{Outcome, Summary};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::cluster::Cluster;
use crate::server::{Server, kill};

const LABS: [&str; 2] = ["lab:one", "lab:two"];
const MATRIX: &str = "job matrix add c 'exp00000 {MACHINE} sim {SIZE} 1 {PATTERN} --size 128M' \
    out SIZE=1,2 PATTERN=-z,-c -x 2";

/// The server, with labs that end with it.
struct Study(Server);

impl Study {
    fn runner(&self, args: &[&str]) -> Output {
        self.0.command(&self.0.args[0]).args(args).output().unwrap()
    }

    /// Returns the id of the job once a lab is in the midst of its run.
    fn await_run(&self, lab: &str) -> String {
        for _ in 0..900 {
            let running = self.0.stat("--running --jid --machine --log");
            if let Some(job) = running.iter().find(|job| job["machine"] == lab) {
                let log = self.0.read(&format!("{}.err", job["log"]));
                if log.contains("Booting") && !log.contains("Running the workload") {
                    return job["jid"].clone();
                }
            }
            thread::sleep(time::Duration::from_secs(1));
        }
        panic!("{lab} runs nothing");
    }

    fn latest_run(&self, lab: &str) -> String {
        let runs = String::from_utf8(self.runner(&["status", lab, "sim"]).stdout).unwrap();
        runs.lines().last().unwrap().into()
    }

    fn plot_all_results(&self, matrix: &str) {
        self.0.ok(&format!("job wait {matrix} --timeout 60"));
        let table = format!("job stat --id {matrix} --only_done --csv --vars --results_path out");
        let table = self.0.ok(&table);
        print!("{table}");
        let mut curves = Vec::new();
        for row in csv::Reader::from_reader(table.as_bytes()).deserialize() {
            let (path, variables): (String, String) = row.unwrap();
            let summary = fs::read(Path::new(&path).with_extension("json")).unwrap();
            let summary: Summary = serde_json::from_slice(&summary).unwrap();
            let variables: crate::server::Row = serde_json::from_str(&variables).unwrap();
            assert_eq!(summary.outcome, Outcome::Completed);
            assert_eq!((summary.guest_bytes >> 30).to_string(), variables["SIZE"]);
            curves.push(format!(
                "{} GiB {}:{path}",
                variables["SIZE"], variables["PATTERN"]
            ));
        }
        assert_eq!(curves.len(), 8);

        let mut args = vec![
            "plot",
            "time_mmap_touch-time_per_op-cdf",
            "-o",
            "figure.svg",
        ];
        args.extend(curves.iter().map(String::as_str));
        assert!(self.runner(&args).status.success());
        assert!(self.0.read("figure.svg").contains("2 GiB -c"));
    }
}

impl Drop for Study {
    fn drop(&mut self) {
        let _ = self.0.j("machine rm -c c");
        for lab in LABS {
            self.runner(&["lab", "destroy", lab]);
        }
    }
}

#[test]
#[ignore = "sets up two labs"]
fn a_matrix_survives_a_crash_and_a_power_cut_and_then_runs_through_slurm() {
    let runner = Path::new(env!("CARGO_BIN_EXE_j")).with_file_name("runner");
    let mut study = Study(Server::new(""));
    study.0.args = vec![runner.display().to_string(), "logs".into()];
    study.0.start();
    study.0.ok("machine setup -m lab:one -m lab:two -c c \
        'lab up {MACHINE} --memory 1G' 'setup00000 {MACHINE} sim'");
    study.0.ok("job wait --timeout 120");

    assert_eq!(study.0.ok(MATRIX), "OK: 2\n");
    study.await_run(LABS[0]);
    study.0.restart();
    study.0.ok("job wait 3 4");
    let victim = study.await_run(LABS[1]);
    let keeper = study.0.read("0sim/labs/two/keeper.pid").parse().unwrap();
    kill_process_group(Pid::from_raw(keeper).unwrap(), Signal::KILL).unwrap();
    study.plot_all_results("2");
    print!("{}", study.0.ok("job matrix ls 2"));
    let failed = study.0.stat("--id 2 --jid --error");
    let failed: Vec<_> = failed
        .iter()
        .filter(|job| !job["error"].is_empty())
        .collect();
    assert!(matches!(failed[..], [job] if job["jid"] == victim));
    assert!(failed[0]["error"].starts_with("Host fault"));

    a_run_survives_its_runner_but_not_a_cancellation(&study);

    let cluster = Cluster::start(1, "");
    study.0.kill();
    study.0.env = cluster.server("").env.clone();
    study.0.args.push("--executor=slurm".into());
    study.0.start();
    let matrix = study.0.ok(MATRIX);
    study.plot_all_results(matrix.trim_start_matches("OK: ").trim());
    print!("{}", study.0.ok("job ls"));
}

fn a_run_survives_its_runner_but_not_a_cancellation(study: &Study) {
    study
        .0
        .ok("job add c 'exp00000 {MACHINE} sim 1 1 -z --size 64M' out -x 2");
    let [orphan, cancelled] = LABS.map(|lab| study.await_run(lab));
    let server = study.0.process.as_ref().unwrap().id();
    let words = format!("exp00000\0{}\0", LABS[0]);
    let runner = children(server).into_iter().flat_map(children).find(|pid| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|text| text.contains(&words))
    });
    kill(runner.unwrap().cast_signed());
    study.0.ok(&format!("job rm {cancelled}"));

    study.0.ok(&format!("job wait {orphan}"));
    study.0.fails(&format!("job wait {cancelled}"), "Cancelled");
    assert!(study.latest_run(LABS[0]).contains(" completed "));
    assert!(study.latest_run(LABS[1]).contains(" cancelled "));
}

fn children(pid: u32) -> Vec<u32> {
    let parent = format!("PPid:\t{pid}\n");
    let is_child = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|text| text.contains(&parent))
    };
    let names = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.file_name());
    names
        .filter_map(|name| name.to_str()?.parse().ok())
        .filter(is_child)
        .collect()
}
