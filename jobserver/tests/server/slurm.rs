//! Both placements on a real Slurm, and the ways in which tools have failed on one.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::cluster::Cluster;
use crate::server::{Server, eventually, exists};

const ON_NODE: &str = "--placement on_node";

/// Each of the server's jobs is done, and its command has run once.
fn assert_ran_once(server: &Server, jobs: usize) {
    server.ok("job wait --timeout 60");
    let names = server.calls("work");
    let names: Vec<_> = names.iter().map(|call| call.rsplit(' ').next()).collect();
    assert_eq!(
        (names.len(), BTreeSet::from_iter(&names).len()),
        (jobs, jobs)
    );
    assert_eq!(server.column("status"), vec!["Done"; jobs]);
    assert_eq!(server.path("out").read_dir().unwrap().count(), jobs);
    assert_eq!(server.read("shared"), "");
}

fn add_work(server: &Server, jobs: usize) {
    let names = (0..jobs)
        .map(|name| name.to_string())
        .collect::<Vec<_>>()
        .join(",");
    server.ok(&format!(
        "job matrix add c 'work {{MACHINE}} {{N}}' out N={names}"
    ));
}

#[test]
fn a_driver_reserves_its_machine_across_a_crash_and_needs_no_accounting() {
    let cluster = Cluster::start(1, "Licenses=a_22:1,b_22:1");
    assert!(cluster.refuses("sacct"));
    let server = cluster.server("--slurm_arg=--licenses={MACHINE}:1");
    let mut server = server.started(&["a:22", "b:22"]);
    add_work(&server, 6);
    eventually("a start", || !server.calls("work").is_empty());
    server.restart();
    assert_ran_once(&server, 6);
    let licenses = cluster.ask("squeue -h -t all -o %W");
    assert_eq!(
        licenses.lines().collect::<BTreeSet<_>>(),
        ["a_22:1", "b_22:1"].into()
    );
}

#[test]
fn an_sbatch_that_times_out_queues_nothing_twice() {
    let cluster = Cluster::start(2, "");
    let server = cluster.server(ON_NODE).started(&[]);
    // Slurm never hears of the first call, and acts on the others though they seem to fail.
    server.script(
        "sbatch",
        r#"mkdir tried || /usr/bin/sbatch "$@"; echo timed out >&2; exit 1"#,
    );
    add_work(&server, 4);
    assert_ran_once(&server, 4);
    assert_eq!(cluster.ask("squeue -h -r -t all").lines().count(), 4);
}

#[test]
fn a_step_that_slurm_starts_twice_runs_once() {
    let cluster = Cluster::start(1, "");
    let server = cluster.server("").started(&["m"]);
    server.script("sbatch", r#"/usr/bin/sbatch "$@" && /usr/bin/sbatch "$@""#);
    add_work(&server, 2);
    assert_ran_once(&server, 2);
}

#[test]
fn only_the_server_retries_a_job_whose_node_fails() {
    let cluster = Cluster::start(2, "JobRequeue=1");
    let server = cluster.server(ON_NODE).started(&[]);
    server.ok("job add c 'gate g' out --retry");
    let pid = server.at_gate("g");
    let node = cluster.ask("squeue -h -o %N");
    cluster.ask(&format!(
        "scontrol update NodeName={node} State=DOWN Reason=test"
    ));
    eventually("the retry", || {
        server.calls("gate").len() == 2 && !exists(pid)
    });
    server.write("g", "");
    server.ok("job wait 0");
    assert_eq!(server.column("status"), ["Failed", "Done"]);
    assert_eq!(cluster.ask("squeue -h -t all -O RestartCnt:1"), "0\n0\n");
}

#[test]
fn an_outage_of_queries_fails_no_job_and_frees_no_machine() {
    let cluster = Cluster::start(1, "");
    let server = cluster.server("").started(&["m"]);
    server.ok("job matrix add c 'gate {G}' out G=a,b");
    server.at_gate("a");
    server.script("squeue", "echo >> queries; exit 1");
    eventually("failed queries", || server.read("queries").len() >= 2);
    assert_eq!(server.column("status"), ["Running", "Waiting"]);
    server.write("a", "");
    server.write("b", "");
    server.ok("job wait 0");
}

#[test]
fn a_sweep_past_the_sites_limits_goes_in_pieces() {
    let cluster = Cluster::start(3, "MaxArraySize=8\nMaxJobCount=16\nMinJobAge=2");
    let server = cluster.server(ON_NODE).started(&[]);
    add_work(&server, 20);
    assert_ran_once(&server, 20);
    assert!(
        server
            .column("machine")
            .iter()
            .all(|node| node.starts_with('n'))
    );
}

#[test]
fn a_sick_node_is_excluded() {
    let cluster = Cluster::start(2, "");
    let server = cluster.server(ON_NODE).started(&[]);
    server.ok("job add c 'gate g' out");
    eventually("a busy node", || server.column("status") == ["Running"]);
    let sick = if server.column("machine") == ["n1"] {
        "n2"
    } else {
        "n1"
    };
    server.ok(&format!(
        "job matrix add c 'sick {{MACHINE}} {sick}' out A=1 -x 8"
    ));
    eventually("the diagnosis", || server.classes() == ["c", "c-broken"]);
    eventually("the exclusion", || {
        let excluded = cluster.ask("squeue -h -r -t PENDING -o %x");
        excluded.lines().collect::<Vec<_>>() == [sick; 8]
    });
    let failures = server.calls("sick").len();
    server.write("g", "");
    server.ok("job wait");
    assert_eq!(server.calls("sick").len(), failures + 8);
}

#[test]
fn jobs_in_slurms_hands_can_be_held_cancelled_and_explained() {
    let cluster = Cluster::start(1, "");
    let mut server = cluster.server(ON_NODE).started(&[]);
    server.ok("job add closed say out");
    server.ok("job add absent say out");
    server.ok("job add c 'gate g' out");
    let pid = server.at_gate("g");
    eventually("the reasons", || {
        let errors = server.column("error");
        errors[0].contains("PartitionDown") && errors[1].contains("invalid partition")
    });

    server.kill();
    let flags = server.args.split_off(4);
    assert!(server.refusal().contains("--executor slurm"));
    server.args.extend(flags);
    server.start();

    server.ok("job hold 0");
    server.ok("job rm 1 2");
    eventually("an empty queue", || cluster.ask("squeue -h").is_empty());
    assert!(!exists(pid));
    assert_eq!(server.column("status"), ["Held", "Cancelled", "Cancelled"]);
    cluster.ask("scontrol update PartitionName=closed State=UP");
    server.ok("job unhold 0");
    server.ok("job wait 0");
}

#[test]
fn a_job_gets_the_time_that_it_needs_whatever_slurms_default() {
    let partitions = "PartitionName=day Nodes=ALL DefaultTime=5 MaxTime=1-0 State=DOWN\n\
                      PartitionName=ever Nodes=ALL DefaultTime=5 State=DOWN";
    let cluster = Cluster::start(1, partitions);
    let server = cluster.server(ON_NODE).started(&[]);
    let limits = || cluster.ask("squeue -h -r -S i -o %l");
    for (count, job) in [
        "day say out --timeout 600",
        "day say out --timeout 1430",
        "day say out --timeout 2d",
        "day say out",
        "ever say out",
    ]
    .iter()
    .enumerate()
    {
        server.ok(&format!("job add {job}"));
        eventually(job, || limits().lines().count() > count);
    }
    assert_eq!(
        limits(),
        "11:05:00\n1-00:00:00\n2-00:00:00\n1-00:00:00\nUNLIMITED\n"
    );
    assert_eq!(
        server.path("logs/slurm.log").metadata().unwrap().mode() & 0o077,
        0
    );

    server.ok("job rm 0 1 3 4");
    server.ok("job settimeout 55 2");
    eventually("the new limit", || limits() == "2:00:00\n");
}

#[test]
fn slurm_is_asked_to_extend_a_running_job_and_its_refusal_is_shown() {
    let cluster = Cluster::start(1, "");
    let server = cluster.server("").started(&["m"]);
    server.ok("job add c 'gate g' out --timeout 10");
    server.at_gate("g");
    let limit = || cluster.ask("squeue -h -o %l");
    assert_eq!(limit(), "15:00\n");
    server.ok("job settimeout 55 0");
    eventually("the extension", || limit() == "1:00:00\n");

    // As Slurm answers anyone but an operator.
    let deny = r#"[ "$1" != update ] || { echo permission denied >&2; exit 1; }"#;
    server.script(
        "scontrol",
        &format!("{deny}\nexec /usr/bin/scontrol \"$@\""),
    );
    server.ok("job settimeout 0 0");
    eventually("the refusal", || {
        server.column("error")[0].contains("denied")
    });
    server.write("g", "");
    server.ok("job wait 0");
    assert_eq!(server.column("error"), [""]);
}

#[test]
fn a_job_that_reaches_slurms_limit_is_not_retried() {
    let cluster = Cluster::start(1, "");
    let server = cluster.server("").started(&["m"]);
    server.ok("job add c 'hosted {MACHINE}' out --retry");
    server.at_gate("watcher");
    let id = cluster.ask("squeue -h -o %i");
    cluster.ask(&format!("scontrol update JobId={id} EndTime=now+2"));
    eventually("the failure", || server.column("status")[0] == "Failed");
    assert_eq!(server.column("status"), ["Failed"]);
    assert!(server.column("error")[0].contains("Slurm's time limit"));
    assert_eq!(server.calls("cancel").len(), 1);
}

#[test]
#[ignore = "takes minutes"]
fn two_thousand_jobs_pass_the_default_array_limit() {
    let cluster = Cluster::start(8, "");
    let limit = ["MaxArraySize", "=", "1001"];
    let config = cluster.ask("scontrol show config");
    assert!(config.lines().any(|line| line.split_whitespace().eq(limit)));
    let flags = format!("{ON_NODE} --slurm_window 2000");
    let mut server = cluster.server(&flags);
    server
        .args
        .retain(|arg| !["--slurm_interval", "0.3"].contains(&arg.as_str()));
    server.start();

    let names: Vec<_> = (0..2000).map(|name| name.to_string()).collect();
    server.ok(&format!(
        "job matrix add c 'say {{N}}' out N={}",
        names.join(",")
    ));
    server.ok("job wait --timeout 60");
    let calls = server.calls("say");
    assert_eq!(
        (calls.len(), BTreeSet::from_iter(&calls).len()),
        (2000, 2000)
    );
    assert_eq!(server.column("status"), ["Done"; 2000]);
    assert_eq!(fs::read_dir(server.path("logs/steps")).unwrap().count(), 1);
}
