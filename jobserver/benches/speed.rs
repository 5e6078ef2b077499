//! How quickly the server answers and dispatches: `cargo bench -p jobserver`.
//!
//! Each time stands beside the least that this machine could take, measured in the same run.

#[expect(dead_code)]
#[path = "../tests/server/server.rs"]
mod server;

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use server::{Server, eventually, proc_figure};

const REPEATS: usize = 7;
const STAT: &str = "job stat --after 0 --csv --jid --cmd --status --vars";
/// Notes when it starts and ends. Its second word is how long it takes.
const STAMPER: &str =
    r#"date +%s%N >> starts; [ "$2" = 0 ] || sleep "$2"; exec date +%s%N >> ends"#;

fn main() -> ExitCode {
    let mut report = Report { is_met: true };
    println!("{:44}{:>10}{:>10}{:>10}", "", "measured", "target", "floor");
    requests(&mut report);
    dispatch(&mut report);
    ExitCode::from(u8::from(!report.is_met))
}

struct Report {
    is_met: bool,
}

impl Report {
    fn row(&mut self, probe: &str, measured: f64, target: f64, floor: Option<f64>) {
        let floor = floor.map_or_else(String::new, |floor| format!("{floor:.1}"));
        let verdict = if measured <= target { "" } else { "  MISSED" };
        println!("{probe:44}{measured:10.1}{target:10.1}{floor:>10}{verdict}");
        self.is_met &= measured <= target;
    }
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn millis(server: &Server, line: &str) -> f64 {
    let start = Instant::now();
    server.ok(line);
    start.elapsed().as_secs_f64() * 1e3
}

fn matrix(jobs: usize) -> String {
    let values = |count| {
        (0..count)
            .map(|n: usize| n.to_string())
            .collect::<Vec<_>>()
            .join(",")
    };
    let (sizes, seeds) = (values(jobs / 40), values(40));
    format!("job matrix add c 'exp00000 {{MACHINE}} sim {{A}} {{B}} -m' out A={sizes} B={seeds}")
}

fn requests(report: &mut Report) {
    let probes = [
        "job ls",
        STAT,
        "job matrix ls 0",
        "job add c say out",
        "ping",
    ];
    // The two sizes take turns, so that a change in the machine's load falls on both.
    let rounds = [(); REPEATS].map(|()| {
        [4000, 40_000].map(|jobs| {
            let server = Server::with(&[]);
            let mut times = vec![millis(&server, &matrix(jobs))];
            times.extend(probes.map(|line| millis(&server, line)));
            times
        })
    });
    let time = |size: usize, probe: usize| median(rounds.iter().map(|round| round[size][probe]));
    let ping = Some(time(0, probes.len()));
    let names = [
        "matrix add",
        "job ls",
        "job stat --csv",
        "matrix ls",
        "job add",
    ];
    for (probe, target) in [200.0, 100.0, 200.0, 200.0].into_iter().enumerate() {
        let name = format!("{}, 4,000 jobs (ms)", names[probe]);
        report.row(&name, time(0, probe), target, ping);
    }
    for (probe, name) in names.into_iter().enumerate() {
        let name = format!("{name}, 40,000 jobs over 4,000");
        report.row(&name, time(1, probe) / time(0, probe), 12.0, None);
    }

    let server = Server::with(&[]);
    server.ok(&matrix(4000));
    let bytes = server.path("logs/jobs.db").metadata().unwrap().len();
    report.row("database, 4,000 jobs (kB)", bytes as f64 / 1e3, 500.0, None);
    server.ok(&matrix(8000));
    let listing = median((0..REPEATS).map(|_| millis(&server, "job ls")));
    report.row("job ls, 12,000 jobs (ms)", listing, 100.0, ping);
    server.ok(STAT);
    let peak = proc_figure(server.process.as_ref().unwrap().id(), "status", "VmHWM:");
    report.row(
        "peak memory, 12,000 jobs (MB)",
        peak as f64 * 1.024e-3,
        37.0,
        None,
    );
}

fn stamping() -> Server {
    let mut server = Server::new("");
    server.script("stamper", STAMPER);
    server.args[0] = "./stamper".into();
    server.started(&[])
}

/// Waits for them without asking the server, and gives them in milliseconds.
fn stamps(server: &Server, file: &str, count: usize) -> Vec<f64> {
    eventually(file, || server.read(file).lines().count() >= count);
    let text = server.read(file);
    let stamps = text.lines().take(count);
    stamps
        .map(|stamp| stamp.parse::<f64>().unwrap() / 1e6)
        .collect()
}

fn gap(server: &Server, jobs: usize) -> f64 {
    let (starts, ends) = (stamps(server, "starts", jobs), stamps(server, "ends", jobs));
    median(starts[1..].iter().zip(ends).map(|(start, end)| start - end))
}

/// From the call of `start` until the last of `jobs` has begun.
fn spread(server: &Server, jobs: usize, start: impl FnOnce()) -> f64 {
    let before = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3;
    start();
    let last = stamps(server, "starts", jobs)
        .into_iter()
        .fold(0.0, f64::max);
    stamps(server, "ends", jobs);
    last - before
}

fn dispatch(report: &mut Report) {
    let bare = stamping();
    let stamper = |server: &Server| {
        server
            .command("./stamper")
            .args(["-", "0"])
            .spawn()
            .unwrap()
    };
    (0..40).for_each(|_| drop(stamper(&bare).wait()));
    let floor = Some(gap(&bare, 40));

    for (name, seconds, queued, seen) in [
        ("gap between jobs, 40 queued (ms)", 0, 40, 40),
        ("gap between jobs, 4,000 queued (ms)", 0, 4000, 50),
        ("gap after a 1 s job, no client (ms)", 1, 8, 8),
    ] {
        let server = stamping();
        server.ok(&format!("job matrix add c {seconds} out A=1 -x {queued}"));
        server.ok("machine add m c");
        report.row(name, gap(&server, seen), 50.0, floor);
        server.ok("job rm 0");
    }

    let bare = stamping();
    let floor = spread(&bare, 50, || {
        let children: Vec<_> = (0..50).map(|_| stamper(&bare)).collect();
        children
            .into_iter()
            .for_each(|mut child| drop(child.wait()));
    });
    let server = stamping();
    (0..50).for_each(|machine| drop(server.ok(&format!("machine add m{machine} c"))));
    thread::sleep(Duration::from_millis(100));
    let all = spread(&server, 50, || drop(server.ok("job add c 1 out -x 50")));
    report.row(
        "start 50 jobs on 50 machines (ms)",
        all,
        1000.0,
        Some(floor),
    );
}
