//! Flame graphs, stalls and scans, against programs and kernels whose costs are known.

use std::fs;
use std::process::Command;

use formats::sampling::{Part, StallKind};
use serde_json::Value;

use crate::lab::{Lab, words};

const PROGRAM: &str = r#"
    #define SPIN(rounds) for (volatile long i = 0; i < rounds; i++)
    void heavy(void) { SPIN(30000000); }
    void light(void) __asm__("\"<light>&\"");
    void light(void) { SPIN(10000000); }
    int main(void) { heavy(); light(); }
"#;

/// With `tp_printk` a tracepoint is printed with interrupts off, and `printk_delay` spins there.
const STALL: &str = "echo 1 > /sys/kernel/tracing/events/syscalls/sys_enter_fsync/enable
    sysctl -q kernel.printk_delay=30
    sync /dev/shm
    sysctl -q kernel.printk_delay=0";

/// Its cost is the square of the number of pages, in a file that the probe `procfs` reads.
const PLANTED: &str = r#"
static noinline void compare_all_pairs(void)
{
	for (unsigned long i = 0; i < (totalram_pages() >> 9) * (totalram_pages() >> 9); i++)
		barrier();
}

static int pagetypeinfo_show(struct seq_file *m, void *arg)
{
	compare_all_pairs();
"#;

fn samples_in(folded: &str, frames: &str) -> f64 {
    let counts = folded.lines().filter_map(|line| line.rsplit_once(' '));
    let within = counts.filter(|(stack, _)| stack.contains(frames));
    within.map(|(_, count)| count.parse::<f64>().unwrap()).sum()
}

#[test]
fn samples_show_where_time_went_and_take_none() {
    let lab = Lab::patched_as("--memory 1G --clock counted");
    fs::write(lab.dir.path().join("two.c"), PROGRAM).unwrap();
    let mut cc = Command::new("cc");
    let built = cc
        .args(["two.c", "-o", "two"])
        .current_dir(&lab.dir)
        .status();
    assert!(built.unwrap().success());
    let run = |dir: &str, flags: &str| {
        let line = "run lab sim -v 512M --copy two --append tp_printk --append cryptomgr.notests";
        let script =
            format!("a=${{EPOCHREALTIME/.}}; ./two; echo $((${{EPOCHREALTIME/.}} - a)); {STALL}");
        let micros = lab.script(&format!("{line} --results_dir {dir}{flags}"), &script);
        micros.trim().parse::<f64>().unwrap()
    };
    let cost = run("sampled", " --flamegraph") / run("plain", "");
    let sampled = lab.results("sampled");
    assert!((cost - 1.0).abs() < 0.01, "{cost}");

    let folded = sampled.read("folded");
    let [heavy, light] = [";main;heavy", ";main;<light>&"].map(|it| samples_in(&folded, it));
    assert!(
        (heavy / (heavy + light) - 0.75).abs() < 0.02,
        "{heavy} and {light}"
    );
    assert!(samples_in(&folded, "boot;[kernel];") > 0.0);
    assert!(samples_in(&folded, ";start_kernel;setup_arch;") > 0.0);

    let stalls = &sampled.summary.profile.as_ref().unwrap().stalls;
    let longest = |kind| {
        stalls
            .iter()
            .find(|it| (it.part, it.kind) == (Part::Workload, kind))
            .unwrap()
    };
    let (masked, late) = (
        longest(StallKind::InterruptsOff),
        longest(StallKind::NoReschedule),
    );
    assert!((masked.seconds / 0.030 - 1.0).abs() < 0.05, "{stalls:?}");
    assert!((0.024..0.032).contains(&late.seconds), "{stalls:?}");
    assert_eq!([&masked.function, &late.function], ["delay_tsc"; 2]);
    eprintln!("{cost}; {heavy} and {light}; {masked:?}; {late:?}");

    assert!(
        sampled
            .read("flamegraph.svg")
            .contains("&lt;light&gt;&amp;")
    );
    lab.succeed("report sampled");
    let page = fs::read_to_string(lab.dir.path().join("report.html")).unwrap();
    assert!(page.contains("<img") && page.contains("&lt;light&gt;") && !page.contains("<light>"));
}

fn scan(lab: &Lab, flags: &str) -> Value {
    let ended = lab.succeed(&format!("scan lab sim --json {flags}"));
    ended.stdout.parse::<Value>().unwrap()["probes"].take()
}

fn growing(probe: &Value) -> Vec<&str> {
    let functions = probe["functions"].as_array().unwrap().iter();
    let growing = functions.filter(|it| it["grows"] == true);
    growing
        .map(|it| it["name"].as_str().unwrap())
        .collect::<Vec<_>>()
}

#[test]
fn a_scan_names_the_function_that_walks_the_zone() {
    let lab = &Lab::patched_as("--memory 1G --clock counted");
    let probes = scan(
        lab,
        "--only hotplug --sizes 4G,48G -o hotplug.html --results_dir hotplug",
    );
    assert!(
        growing(&probes[0]).contains(&"__pageblock_pfn_to_page"),
        "{probes}"
    );
    let page = fs::read_to_string(lab.dir.path().join("hotplug.html")).unwrap();
    assert!(page.contains("set_zone_contiguous"));
}

#[test]
#[ignore = "slow"]
fn every_probe_runs_and_a_constant_cost_is_never_flagged() {
    let lab = Lab::patched_as("--memory 2G");
    assert_eq!(scan(&lab, "--results_dir all").as_array().unwrap().len(), 9);

    let probe = "command = 'for _ in {1..100}; do cat /proc/self/status; done > /dev/null'";
    fs::write(lab.dir.path().join("constant.toml"), probe).unwrap();
    for _ in 0..5 {
        let probes = scan(&lab, "--probe constant.toml --only constant");
        assert_eq!(growing(&probes[0]), [""; 0], "{probes}");
    }
}

#[test]
#[ignore = "builds a second kernel"]
fn a_loop_that_is_planted_in_a_tree_comes_first() {
    let lab = Lab::patched_as("--memory 2G");
    let tree = lab.dir.path().join("linux");
    fs::create_dir(&tree).unwrap();
    runner::kernel::release::usual()
        .unwrap()
        .unpack(&tree)
        .unwrap();
    let first = || {
        let ended = lab.succeed("scan lab sim --only procfs --sizes 2G,6G,16G --kernel linux");
        let rows = ended.stdout.lines().skip(2).map(String::from);
        rows.collect::<Vec<_>>()
    };
    assert!(!first().concat().contains("compare_all_pairs"));

    let source = tree.join("mm/vmstat.c");
    let start = "static int pagetypeinfo_show(struct seq_file *m, void *arg)\n{\n";
    fs::write(
        &source,
        fs::read_to_string(&source).unwrap().replace(start, PLANTED),
    )
    .unwrap();
    let rows = first();
    assert!(rows[0].contains("compare_all_pairs"), "{rows:#?}");
}

fn run_case(lab: &Lab, name: &str) -> String {
    let file = format!(
        "{}/../examples/gallery/{name}.toml",
        env!("CARGO_MANIFEST_DIR")
    );
    let running = lab.start_words(&words("run lab sim --results_dir gallery --file", &[&file]));
    let ended = running.end().expect(0, "");
    ended.stdout + &ended.stderr
}

#[test]
fn the_gallerys_smallest_case_shows_its_bug() {
    let output = run_case(&Lab::shared(), "smaps");
    let seconds = |mode: &str| -> f64 {
        let line = output.lines().find_map(|line| line.strip_prefix(mode));
        line.unwrap().trim_end_matches(" s").parse().unwrap()
    };
    assert!(seconds("never ") > seconds("always "), "{output}");
}

#[test]
#[ignore = "slow"]
fn the_whole_gallery_runs() {
    let lab = Lab::patched_as("--memory 2G");
    for (name, sign) in [
        ("dentry-hash", "268435456 bytes"),
        ("drop-table", "latency average"),
        ("gigantic-pages", "120\n"),
        ("hotplug", "online "),
        ("huge-page-pool", "optimize=1 "),
        ("int-overflow", "printed as 2147483647"),
        ("jvm-heap", "Max Capacity: 30688M"),
        ("redis-fork", "latest_fork_usec"),
    ] {
        assert!(run_case(&lab, name).contains(sign), "{name}");
    }
}
