//! The commands, their words and the shapes of their output.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::server::{Server, eventually, exists};

#[test]
fn the_originals_command_line_starts_a_server_and_ids_share_a_counter() {
    let server = Server::new("log4rs.yml --allow_snap_fail --summary-interval 5").started(&[]);
    for (line, answer) in [
        ("ping", "OK\n"),
        ("var set USER ann", "OK\n"),
        ("var ls", "USER=ann\n"),
        ("var ls --json", "{\"USER\":\"ann\"}\n"),
        ("job add c say out -x 2", "OK: 0\nOK: 1\n"),
        ("job tag new", "2\n"),
        ("job matrix add c say out A=1,2", "OK: 3\n"),
        ("machine setup -m m:22 say", "OK: 6\n"),
        ("job tag set 0 1 2", "OK\nOK\n"),
        ("job clone 4 -x 2", "OK: 7\nOK: 8\n"),
        ("job restart last", "OK: 9\n"),
        ("completions . --bash --bin jj", ""),
    ] {
        assert_eq!(server.ok(line), answer);
    }
    assert!(server.read("jj.bash").contains("settimeout"));

    let first_words = |line| {
        let table = server.ok(line);
        let word = |line: &str| line.split("  ").next().unwrap().to_owned();
        table.lines().skip(1).map(word).collect::<Vec<_>>()
    };
    assert_eq!(first_words("job ls"), ["2 (tag)", "3 (matrix)", "6"]);
    assert_eq!(first_words("job ls -n 1"), ["6"]);
    assert_eq!(first_words("job ls 5 0"), ["0", "5"]);
    assert_eq!(first_words("job ls -a 6"), ["3 (matrix)", "6"]);
    assert_eq!(first_words("job matrix ls 3"), ["4", "5", "7", "8", "9"]);
    server.ok("job tag unset 0");
    assert_eq!(first_words("job tag ls 2"), ["1"]);
    assert!(server.ok("job ls 3").contains("1 Cancelled, 4 Waiting"));
    server.ok("job add c say out -x 50");
    assert_eq!(first_words("job ls").len(), 40);
}

#[test]
fn commands_are_split_and_filled_in_without_a_shell() {
    let server = Server::with(&[]);
    server.ok("var set USER ann");
    server.ok("var set THP hidden");
    server.ok(r#"job add c 'say  {MACHINE} {USER} {X} "a b" $HOME;' out"#);
    server.ok("job matrix add c 'say {THP} {USER}' out 'THP=,--off,a=b c,d{SPACE}e{COMMA}f'");
    server.ok("var set USER bob");
    server.ok("machine add m:2222 c");
    server.ok("job wait");

    assert_eq!(server.log(0), r#"[m:2222][ann][{X}]["a][b"][$HOME;]"#);
    let logs = [2, 3, 4, 5].map(|id| server.log(id));
    assert_eq!(
        logs,
        ["[ann]", "[--off][ann]", "[a=b][c][ann]", "[d e,f][ann]"]
    );
    let commands = server.column("cmd");
    assert!(commands[0].starts_with("say  {MACHINE} {USER}"));
    assert_eq!(commands[2], "say --off ann");
    assert!(
        server
            .ok("job log 3 -e")
            .ends_with("/logs/3-say_--off_ann.err\n")
    );
    assert_eq!(server.ok("job log 3 -t"), "[--off][ann]");
}

#[test]
fn a_matrix_is_the_cross_product_and_runs_in_order() {
    let server = Server::with(&["m"]);
    server.ok("job matrix add c 'say {A}{B}' out A=a,b B=1,2 -x 2");
    server.ok("job wait 0");
    let order = ["a1", "a1", "a2", "a2", "b1", "b1", "b2", "b2"];
    assert_eq!(server.calls("say"), order.map(|word| format!("say {word}")));
}

#[test]
fn a_long_command_that_is_not_ascii_runs() {
    let server = Server::with(&["m"]);
    server.ok(&format!("job add c 'say x{}' out", "é".repeat(500)));
    server.ok("job wait last");
    assert_eq!(server.log(0).chars().count(), 503);
}

#[test]
fn mistakes_fail_and_change_nothing() {
    let server = Server::with(&["m"]);
    server.ok("job add elsewhere say out");
    let many = "0,".repeat(999);
    for (line, words) in [
        ("job rm 0 7", "No such job"),
        ("job matrix ls 0", "No such matrix"),
        ("job add c say out --tag 0", "No such tag"),
        ("machine rm -m m -m other", "No such machine"),
        ("job add c say out --max_failures 1", "--retry"),
        ("job add c ' ' out", "empty"),
        ("job add c say out -x 100001", "100000"),
        ("job matrix add c say out A=1 A=2", "two axes"),
        ("job matrix add c say out MACHINE=a", "another name"),
        ("job matrix add c say out A", "NAME=VALUE"),
        (
            &format!("job matrix add c say out A={many} B={many} C={many} D={many}"),
            "100000",
        ),
        ("job log 0", "no log"),
        ("job fetch 0", "with results"),
    ] {
        server.fails(line, words);
    }
    assert_eq!(server.column("status"), ["Waiting"]);
    assert_eq!(server.classes(), ["c"]);
    assert_eq!(server.ok("job tag new"), "1\n");
}

#[test]
fn a_matrixs_id_stands_for_its_members() {
    let server = Server::with(&["m"]);
    server.ok("job matrix add c 'gate {G}' out G=a,b,c");
    server.at_gate("a");
    server.ok("job hold 0");
    server.fails("job hold 1", "not started");
    server.write("a", "");
    server.ok("job wait 1");
    assert_eq!(server.column("status"), ["Done", "Held", "Held"]);
    server.fails("job wait 0 --timeout 0.001", "2 Held");

    server.ok("job unhold 0");
    server.at_gate("b");
    assert_eq!(server.stat("--running --jid")[0]["jid"], "2");
    server.ok("job rm 0");
    server.fails("job wait 0", "2 Cancelled");
    server.ok("job rm -f 0");
    assert!(server.column("jid").is_empty());
    assert_eq!(server.ok("job add c say out"), "OK: 4\n");
}

#[test]
fn retries_are_new_jobs_at_the_back_of_the_queue() {
    let server = Server::with(&[]);
    server.ok("job add c 'exit 1' out --retry --max_failures 2");
    server.ok("job add c 'exit 5' out");
    server.ok("machine add m c");
    server.fails("job wait 0", "1 Failed");
    assert_eq!(server.calls(""), ["exit 1", "exit 5", "exit 1", "exit 1"]);
    assert_eq!(server.column("error")[1], "Exit status 5: it went wrong");

    server.ok("job add c 'exit 1' out --retry");
    eventually("unlimited retries", || server.calls("").len() > 8);
}

#[test]
fn a_timeout_fails_a_running_job_which_is_retried() {
    let server = Server::with(&["m"]);
    server.ok("job add c 'gate g' out --retry --max_failures 1 --timeout 600");
    let pid = server.at_gate("g");
    server.ok("job settimeout 0.005 0");
    server.drain();
    assert!(!exists(pid));
    assert_eq!(server.column("error"), ["Timed out after 300ms"; 2]);
}

#[test]
fn a_moved_machine_finishes_its_job_and_a_removed_one_does_not() {
    let server = Server::with(&["a:22", "b:22"]);
    server.ok("job add c 'gate a' out");
    server.ok("job add c 'gate b' out");
    let pids = ["a", "b"].map(|gate| server.at_gate(gate));
    assert_eq!(server.ok("machine mv d -c c"), "OK\nOK\n");
    server.write("list", "\u{feff}B:22\r\n\r\n");
    server.ok("machine rm -f list");
    server.fails("job wait 1", "Cancelled");
    assert_eq!(pids.map(exists), [true, false]);
    server.write("a", "");
    server.ok("job wait 0");
    assert_eq!(server.classes(), ["d"]);
}

#[test]
fn setup_tasks_take_turns_and_only_success_joins_the_class() {
    let server = Server::with(&[]);
    server.ok("machine setup -m new:22 -c c 'gate g' 'say {MACHINE}'");
    server.ok("machine setup -m new -c d 'exit 1' 'say never'");
    server.ok("job add c 'say job' out");
    server.at_gate("g");
    assert_eq!(server.column("status"), ["Running", "Waiting", "Waiting"]);
    server.write("g", "");
    server.drain();
    assert_eq!(
        server.calls(""),
        ["gate g", "say new:22", "exit 1", "say job"]
    );
    assert_eq!(server.classes(), ["c"]);

    server.ok("machine add other d");
    assert_eq!(server.ok("machine setup -e d say"), "OK: 3\n");
    assert_eq!(
        server.ok("machine setup -e say --stagger 3600"),
        "OK: 4\nOK: 5\n"
    );
    server.ok("job wait 3 4");
    assert_eq!(server.column("machine")[3..], ["other", "new:22", "other"]);
    assert_eq!(server.column("status")[5], "Waiting");
}

#[test]
fn results_come_home_from_the_last_results_line() {
    let server = Server::with(&["m:2222"]);
    server.ok("job add c 'results r' out");
    server.ok("job wait 0");
    assert_eq!(server.read("out/r.out"), "r\n");
    assert!(server.calls("fetch")[0].ends_with("m:2222 - host/r."));
    for folder in ["both", "out"] {
        server.ok(&format!("job cpresults {folder} 0"));
        assert_eq!(server.path(folder).read_dir().unwrap().count(), 3);
        assert_eq!(server.read(&format!("{folder}/r.out")), "r\n");
    }
}

#[test]
fn watch_shows_each_change() {
    let server = Server::with(&["m"]);
    let mut watch = server.client("watch --interval 0.05");
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "No jobs");
    server.ok("job add c say out");
    assert!(lines.any(|line| line.unwrap() == "1 Done"));
    watch.kill().unwrap();
    watch.wait().unwrap();
}

#[test]
fn a_logs_tail_is_ten_lines_unless_they_are_huge() {
    let server = Server::with(&["m"]);
    server.ok("job add c say out");
    server.drain();
    server.write("logs/0-say", &"line\n".repeat(100_000));
    assert_eq!(server.ok("job log -t 0"), "line\n".repeat(10));

    server.write("logs/0-say", &("x".repeat(1 << 20) + "end\n"));
    let tail = server.ok("job log -t 0");
    assert_eq!((tail.len(), tail.ends_with("xend\n")), (64 << 10, true));
}
