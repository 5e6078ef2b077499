//! Leaving a run, and coming back to it.

use formats::summary::Outcome;
use rustix::process::{Pid, Signal, kill_process};

use crate::lab::Lab;

pub fn a_run_outlives_its_watcher(lab: &Lab) {
    let latest = || {
        let runs = lab.succeed("status lab sim").stdout;
        runs.lines().last().unwrap().to_owned()
    };

    let mut watcher = lab.start_filling("abandoned");
    kill_process(Pid::from_child(&watcher.child), Signal::HUP).unwrap();
    watcher.child.wait().unwrap();
    assert!(latest().contains(" running "));
    lab.succeed("cancel lab sim");
    assert!(latest().contains(" cancelled "));
    lab.succeed("fetch lab sim --results_dir abandoned");
    assert_eq!(lab.results("abandoned").summary.outcome, Outcome::Cancelled);

    let stem = (lab.succeed("exp00010 lab sim time_loop 1000 --detach")).stdout;
    let (stem, id) = (stem.trim(), stem.trim().rsplit('-').next().unwrap());
    let attach = format!("attach lab sim {id} --results_dir detached --print_results_path");
    assert!(lab.succeed(&attach).stdout.contains(stem));
    assert_eq!(lab.results("detached").read("out").lines().count(), 1000);

    let unknown = lab.start("attach lab sim 00000000");
    unknown.end().expect(2, "no run named");
}
