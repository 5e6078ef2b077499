//! The paper's case studies, at the smallest sizes that show them working.

use std::fs;

use formats::lines::{BuddyLine, CompactionLine, ReclaimLine, SampleLine};
use formats::workload::Held;

use crate::lab::Lab;

#[test]
fn the_mix_is_sampled_and_reported() {
    let lab = &Lab::shared();
    lab.succeed("exp00007 lab sim 500ms -x --vm_size 512M -s 192M --results_dir mix");
    let run = lab.results("mix");
    for count in ["snapshots", "memhog_rounds", "items_in_server"] {
        assert!(run.summary.workload[count].as_u64() > Some(0), "{count}");
    }
    let times = run.lines::<SampleLine>("out_times");
    assert!(times.len() > 2 && times.is_sorted_by_key(|time| time.seconds));
    let lines: u64 = times.iter().map(|time| time.lines).sum();
    assert_eq!(run.lines::<BuddyLine>("out").len() as u64, lines);

    lab.succeed("report mix -o mix.html");
    let page = fs::read_to_string(lab.dir.path().join("mix.html")).unwrap();
    assert!(page.contains("Free memory (GiB)"));
}

#[test]
fn compaction_is_counted_and_the_host_restored() {
    let lab = &Lab::shared();
    let defrag = || lab.shell("cat /sys/kernel/mm/transparent_hugepage/defrag");
    let before = defrag();
    lab.succeed("exp00004 lab sim 48M --continual_compaction 1 --results_dir compaction");
    assert_eq!(defrag(), before);

    let run = lab.results("compaction");
    let latencies = run.read(CompactionLine::LATENCY_EXTENSION);
    let phases = latencies
        .split("NEXT!\n")
        .map(|phase| phase.lines().count());
    assert_eq!(phases.collect::<Vec<_>>(), [96, 32, 48]);
    assert!(run.read("out").ends_with("DONE!\n"));
    assert!(run.summary.workload["compaction_passes"].as_u64() > Some(0));
}

#[test]
fn two_values_to_a_slab_page_waste_the_rest() {
    let lab = &Lab::shared();
    lab.succeed("exp00015 lab sim 512M -s 64M --value_bytes 350000 --results_dir slabs");
    let held: Vec<Held> = lab.results("slabs").summary.listed(Held::FACT);
    assert_eq!(held[0].items, 2 * 64);
}

#[test]
fn a_kernel_that_lacks_what_an_experiment_needs_is_refused() {
    let lab = &Lab::shared();
    let refused = lab.start("exp00006 lab sim 1 1 1 --kernel 0sim");
    refused.end().expect(2, "CONFIG_MM_STUDY");
}

#[test]
#[ignore = "slow"]
fn the_instrumented_kernel_counts_reclaim_fails_to_compact_and_pages_eagerly() {
    let lab = Lab::patched();
    lab.succeed("exp00008 lab sim 1 -h --vm_size 512M -f 2 --results_dir reclaim");
    let lines = lab.results("reclaim").lines::<ReclaimLine>("out");
    let ReclaimLine { idle, direct } = lines[lines.len() - 1];
    assert!(idle.nanos > 0 && (idle.reclaimed + direct.reclaimed) * 4096 > 128 << 20);
    assert_eq!(
        lab.results("reclaim").summary.workload["hog_was_killed"],
        true
    );

    for (mode, moves) in [(1, "pages_undone"), (2, "pages_moved")] {
        let line = format!("exp00003 lab sim 512M -s 32M --continual_compaction {mode}");
        lab.succeed(&format!("{line} --results_dir {moves}"));
        let facts = lab.results(moves).summary.workload;
        let count = |name: &str| facts[name].as_u64().unwrap();
        assert!(
            2 * count(moves) > count("pages_undone") + count("pages_moved"),
            "{facts:?}"
        );
    }
    lab.succeed("setup00001 lab sim markm_instrument_swap");
    lab.succeed("exp00007 lab sim 1 -r --vm_size 512M --eager");
}
