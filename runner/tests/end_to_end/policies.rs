//! CBMM's experiments. The slow tests share a kernel that takes a whole build.

use std::fs;
use std::io::BufReader;
use std::os::unix::fs::PermissionsExt;

use formats::size::{KIB, MIB};
use plotting::cbmm::latency::Latencies;
use plotting::cbmm::pftrace::{Grouping, Trace};
use plotting::cbmm::smaps;
use runner::kernel::Recipe;
use runner::setup::cbmm_kernel;

use crate::kernel::the_kernel_logged_no_fault;
use crate::lab::{Lab, Run, words};

/// What a study changes.
const POLICY_STATE: &str = "cd /sys/kernel/mm; grep -rs . transparent_hugepage/[!hk]* \
    transparent_hugepage/huge_addr* transparent_hugepage/khugepaged/[ams]* mm_econ/[ef][nr]* \
    /sys/module/asynczero/parameters/[!p]* /proc/*_enable /proc/sys/kernel/randomize_va_space \
    /proc/sys/vm/compaction_proactiveness; true";
/// Of `thp_ubmk 64M`.
const UPPER_HALF: &str = "0x7f5709200000 0x7f570b200000";

fn huge_mib(run: &Run) -> u64 {
    let dumps = fs::File::open(run.json.with_extension("smaps")).unwrap();
    smaps::peak_usage(BufReader::new(dumps)).unwrap().huge_kb * KIB / MIB
}

/// The latencies of each kind of fault that has this flag, with the commonest kind last.
fn faults_with(run: &Run, flag: &str) -> Vec<Latencies> {
    let trace = Trace::load(&run.json.with_extension("pftrace"), None).unwrap();
    let categories = trace.categories(&Grouping::default()).unwrap().into_iter();
    let flagged = categories.filter(|(name, _)| name.contains(flag));
    flagged.map(|(_, latencies)| latencies).collect()
}

fn median_with(run: &Run, flag: &str) -> Option<u64> {
    Some(faults_with(run, flag).last()?.at(50.0))
}

fn run(lab: &Lab, line: &str, dir: &str) -> Run {
    let line = line.replacen(' ', " lab sim ", 1);
    lab.succeed(&format!("{line} --results_dir {dir}"));
    lab.results(dir)
}

#[test]
fn a_workload_is_watched_on_fragmented_memory() {
    let lab = &Lab::shared();
    let before = lab.shell(POLICY_STATE);
    let flags = "--smaps_periodic --eagerprofile 60 --mmu_overhead --fragmentation 20";
    let run = run(lab, &format!("exp00010 {flags} thp_ubmk 16M 2"), "watched");
    assert_eq!(lab.shell(POLICY_STATE), before);
    assert_eq!(huge_mib(&run), 16);
    assert!(run.lines::<f64>("precondition.frag")[0] > 0.15);
    assert!(
        run.read("eagerprofile")
            .contains("7F5707200000 - 7F57081FF000\n")
    );

    let counters = plotting::cbmm::mmu::Counters::parse(&run.read("mmu")).unwrap();
    assert!(counters.counts["context-switches"] > Some(0));
    assert_eq!(counters.user_walk_cycles(), None);
    assert!(run.summary.warnings[0].contains("did not count"));

    let refused = lab.start("exp00010 lab sim --mm_econ thp_ubmk 16M");
    refused.end().expect(3, "runner setup00003 lab sim");
}

#[test]
fn a_users_command_is_watched_under_a_policy() {
    let lab = &Lab::shared();
    let line = "exp00010 lab sim --results_dir command --smaps_periodic --smaps_interval 1 \
        command --env WORD=hello -- sh -c";
    let ended = lab.start_words(&words(line, &["echo $WORD; exec sleep 3"]));
    assert_eq!(ended.end().expect(0, "Completed").stdout, "hello\n");
    assert!(lab.results("command").read("smaps").contains("bin/sleep"));
}

#[test]
fn the_smaps_monitor_follows_a_built_in_workload() {
    let lab = &Lab::shared();
    for (place, dir) in [("", "host"), (" --vm_size 512M", "guest")] {
        // The mapping must outlast the first sample, which is due after a second.
        let line = format!("exp00010 thp_ubmk 16M 40000 --monitor smaps{place}");
        let smaps = run(lab, &line, dir).read("smaps");
        assert!(smaps.contains("7f5707200000-7f5708200000"), "{dir}");
    }
}

#[test]
#[ignore = "builds a second kernel"]
fn cbmm_works_on_the_host_and_in_a_guest() {
    let lab = Lab::patched();
    // The artifact's own lines.
    lab.succeed(
        "setup00003 lab sim ffc5a237 --https github.com/multifacet/cbmm \
         +CONFIG_TRANSPARENT_HUGEPAGE +CONFIG_MM_ECON -CONFIG_PAGE_TABLE_ISOLATION \
         -CONFIG_RETPOLINE +CONFIG_GDB_SCRIPTS +CONFIG_FRAME_POINTERS +CONFIG_IKHEADERS \
         +CONFIG_SLAB_FREELIST_RANDOM +CONFIG_SHUFFLE_PAGE_ALLOCATOR",
    );
    lab.succeed("setup00004 lab sim");
    fs::write(
        lab.dir.path().join("half.csv"),
        "\u{feff}Huge;mmap;500000;addr;>;0x7f5709200000\r\n",
    )
    .unwrap();
    let before = lab.shell(POLICY_STATE);
    for step in [
        only_the_chosen_half_is_huge,
        every_workload_runs,
        every_core_workload_reports_its_operations,
        hawkeye_promotes,
        gups_runs_under_hawkeye_in_a_guest,
        a_spec_folder_is_run,
        fragmentation_lasts,
    ] {
        step(&lab);
        assert_eq!(lab.shell(POLICY_STATE), before);
    }
    the_series_own_tests_pass(&lab);
    the_kernel_logged_no_fault(&lab);
}

fn only_the_chosen_half_is_huge(lab: &Lab) {
    let line = "exp00010 thp_ubmk 64M 1 --smaps_periodic";
    let ranged = run(
        lab,
        &format!("{line} --thp_huge_addr_ranges {UPPER_HALF} --end"),
        "ranged",
    );
    assert_eq!(huge_mib(&ranged), 32);

    let flags = "--memstats --pftrace --mm_econ --mm_econ_benefit_file half.csv";
    for (place, dir) in [("", "host"), (" --vm_size 2", "guest")] {
        let run = run(lab, &format!("{line} {flags}{place}"), dir);
        assert_eq!(huge_mib(&run), 32);
        assert!(run.read("mmstats").contains("promoted=16\n"));
        assert!(
            run.read("mmap-filters.csv")
                .starts_with("huge,mmap,500000,")
        );
        assert!(median_with(&run, "HUGE_PAGE").is_some());
    }
}

fn every_workload_runs(lab: &Lab) {
    for (index, line) in [
        "exp00010 memcachedycsb 16M --read_prop 0.5 --update_prop 0.25",
        "exp00010 --smaps_periodic redisycsb 16M --read_prop 0.5 --update_prop 0.25",
        "exp00010 mongodb --op_count 200",
        "exp00010 canneal --rand 50000 --bpf_pftrace",
        "exp00010 xz 1M --level 1 --asynczero",
        "exp00012 --instrument memhog --smaps_periodic --mm_econ --mm_econ_benefits memhog half.csv mixycsb 48M",
    ]
    .into_iter()
    .enumerate()
    {
        let run = run(lab, line, &format!("workload{index}"));
        assert!(run.lines::<u64>("runtime")[0] > 0, "{line}");
    }
}

fn every_core_workload_reports_its_operations(lab: &Lab) {
    for (flags, expected) in [
        ("--a --redis --damon", "READ UPDATE"),
        ("--b --memcached --mmstats", "READ UPDATE"),
        ("--c --redis", "READ"),
        ("--d --memcached", "READ INSERT"),
        ("--e --memcached", "INSERT SCAN"),
        ("--f --redis", "READ READ-MODIFY-WRITE"),
    ] {
        let run = run(
            lab,
            &format!("exp00011 512M 1 -s 8M --op_count 150 {flags}"),
            &flags[2..3],
        );
        let report = run.read("ycsb");
        let kinds = report
            .lines()
            .filter_map(|line| line[1..].split_once("], Operations"));
        assert_eq!(
            kinds.map(|(kind, _)| kind).collect::<Vec<_>>().join(" "),
            expected
        );
        assert_eq!(
            flags.contains("damon"),
            run.summary.files.contains(&"damon".into())
        );
    }
    assert!(lab.results("a").read("damon").lines().count() >= 3);
}

fn hawkeye_promotes(lab: &Lab) {
    // Its heap grows in small steps, so faults give it no huge pages.
    let run = run(
        lab,
        "exp00010 --hawkeye memcachedycsb 128M --op_count 150000",
        "hawkeye",
    );
    assert!(run.summary.workload["hawkeye_promotions"].as_u64() > Some(0));
}

fn gups_runs_under_hawkeye_in_a_guest(lab: &Lab) {
    // GUPS reads each word before it writes it, so faults give its table no huge pages.
    let line = "exp00010 --vm_size 512M --hawkeye --smaps_periodic gups 64M --op_count 20000000";
    let run = run(lab, line, "gups");
    let promotions = run.summary.workload["hawkeye_promotions"].as_u64().unwrap();
    assert!(promotions > 0 && huge_mib(&run) > 0);
    assert!(run.summary.workload["runtime_seconds"].as_f64() > Some(0.0));
}

fn a_spec_folder_is_run(lab: &Lab) {
    let dir = lab.dir.path().join("spec");
    fs::create_dir(&dir).unwrap();
    let command = "-r\n-o o -e e ../run/xz_s in.xz 10 sum 1 2 4 > o 2>> e\n";
    fs::write(dir.join("speccmds.cmd"), command).unwrap();
    let script = "#!/bin/sh\n[ \"$*\" = 'in.xz 77 sum -1 -1 4' ]\n";
    fs::write(dir.join("xz_s"), script).unwrap();
    fs::set_permissions(dir.join("xz_s"), PermissionsExt::from_mode(0o755)).unwrap();

    let line = "exp00010 lab sim hacky_spec17 xz --spec_dir spec";
    lab.succeed(&format!("{line} --spec_size 77"));
    lab.start(line).end().expect(1, "xz ended with status 1");
}

fn fragmentation_lasts(lab: &Lab) {
    let line = "exp00010 --vm_size 1 --fragmentation 100 --pftrace thp_ubmk 128M 1";
    let run = run(lab, line, "lasting");
    let compacted: u64 = faults_with(&run, "COMPACT")
        .iter()
        .map(Latencies::count)
        .sum();
    assert!(
        compacted > 32,
        "only {compacted} of 64 huge faults compacted"
    );
}

fn the_series_own_tests_pass(lab: &Lab) {
    let log = lab.shell("sudo modprobe econ_kunit && sudo dmesg");
    assert!(log.contains("] ok 1 mm_econ\n"), "{log}");

    let options = cbmm_kernel::with(cbmm_kernel::addon());
    let programs = Recipe::new(&options).unwrap().build_self_tests().unwrap();
    let program = programs
        .iter()
        .find(|it| it.ends_with("mm_econ_test"))
        .unwrap();
    let line = "run lab sim --vm_size 512M --guest_kernel cbmm --copy";
    let ended = lab.start_words(&words(
        line,
        &[program.to_str().unwrap(), "--", "./mm_econ_test"],
    ));
    assert!(
        ended
            .end()
            .expect(0, "")
            .stdout
            .contains("fail:0 xfail:0 xpass:0 skip:0")
    );
}

#[test]
#[ignore = "builds a second kernel"]
fn a_fault_is_not_charged_for_another_tasks_time_slice() {
    let lab = Lab::patched_as("--clock counted");
    let run = run(&lab, "exp00012 --vm_size 512M --pftrace mix 192M", "shared");
    let huge = faults_with(&run, "HUGE_PAGE").pop().unwrap();
    assert!(
        huge.count() > 100 && huge.at(100.0) < 2 * huge.at(50.0),
        "{huge:?}"
    );
}

#[test]
#[ignore = "builds a second kernel"]
fn a_prezeroed_fault_is_far_cheaper() {
    let lab = &Lab::patched_as("--clock counted");
    let line = "exp00010 thp_ubmk 64M 1 --vm_size 512M --pftrace --pftrace_threshold 0";
    let cleared = median_with(&run(lab, line, "cleared"), "HUGE_PAGE,CLEARED_MEM").unwrap();
    let zeroed = run(lab, &format!("{line} --asynczero"), "zeroed");
    let zeroed = median_with(&zeroed, "PREZEROED").unwrap();
    eprintln!("A huge fault takes {cleared} cycles, or {zeroed} if its page was zeroed before");
    assert!(cleared > 10 * zeroed);
}
