//! Far memory and TLB misses.

use formats::far_memory;
use formats::translation::{self, PageSize};

use crate::lab::{Lab, words};

fn far_points(lab: &Lab, dir: &str) -> Vec<far_memory::Measured> {
    lab.results(dir).summary.listed(far_memory::FACT)
}

#[test]
fn a_command_on_far_memory_faults_more_with_less_of_it() {
    let lab = &Lab::shared();
    let line = "exp00013 lab sim --vm_size 512M --local_pages 0,50 --results_dir far -- sh -c";
    let ended = lab.start_words(&words(line, &["seq 3000 | sort -r | head -1"]));
    assert_eq!(ended.end().expect(0, "Asked").stdout, "999\n");

    let [unlimited, limited] = [0, 1].map(|index| far_points(lab, "far")[index].faults);
    assert!(unlimited.anonymous > 0 && unlimited.page_cache > 0 && unlimited.evictions == 0);
    assert!(limited.total() > unlimited.total());
    assert_eq!(limited.delay_asked_ns, 23_276.0);
    assert!(limited.delay_achieved_ns >= limited.delay_asked_ns);
    let summary = lab.results("far").summary;
    assert_eq!(summary.page_faults, Some(unlimited.total()));
}

#[test]
fn canneal_on_far_memory_faults_once_its_netlist_does_not_fit() {
    let lab = &Lab::shared();
    let line = "exp00013 lab sim --canneal -s 1M --vm_size 512M --local_pages 1000,240";
    lab.succeed(&format!("{line} --results_dir canneal"));
    let points = far_points(lab, "canneal");
    // Two swaps for each element of 56 bytes.
    assert_eq!(points[1].operations, (1 << 20) / 56 * 2);
    assert_eq!(points[0].faults.evictions, 0);
    assert!(points[1].faults.anonymous > 1000, "{points:?}");
}

#[test]
fn gups_misses_as_theory_says_and_all_in_its_segment() {
    let lab = &Lab::shared();
    let line = "exp00014 lab sim --gups -s 8M --segment_size 8M --op_count 20000 --method model";
    lab.succeed(&format!("{line} --results_dir tlb"));
    let summary = lab.results("tlb").summary;
    let point = &summary.listed::<translation::Measured>(translation::FACT)[0];
    let misses = point.misses_with(PageSize::Small);
    let rate = misses.inside as f64 / point.operations as f64;
    assert!((rate - (1.0 - 512.0 / 2048.0)).abs() < 0.02, "{point:?}");
    assert!(misses.share_inside() > 0.98, "{point:?}");
    assert!(point.misses_with(PageSize::Large).inside < 10, "{point:?}");

    let [first, .., last] = point.allocation[..] else {
        panic!("{point:?}")
    };
    assert!(first.seconds < last.seconds && last.read_write_bytes >= 8 << 20);
    assert!(last.executable_bytes > 0 && last.read_only_bytes > 0);
}

#[test]
fn a_commands_mappings_are_sampled_in_a_run_that_is_not_timed() {
    let lab = &Lab::shared();
    // Only the last run is quick, and so only it can be the timed one.
    let script = "echo >> runs; [ $(wc -l < runs) = 3 ] || sleep 2";
    let line = "exp00014 lab sim --method model --results_dir sampled";
    lab.script(line, script);
    let summary = lab.results("sampled").summary;
    let point = &summary.listed::<translation::Measured>(translation::FACT)[0];
    assert!(point.allocation.last().unwrap().seconds > 1.5, "{point:?}");
    assert!(point.cycles < summary.tsc_khz * 1500, "{point:?}");
}

#[test]
#[ignore = "slow"]
fn redis_faults_alike_whatever_is_beside_it() {
    let lab = Lab::patched();
    let faults = |dir: &str, flags: &str| {
        let line = "exp00013 lab sim -r -s 16M --op_count 5000 --local_pages 1000";
        lab.succeed(&format!("{line} --results_dir {dir}{flags}"));
        far_points(&lab, dir)[0].faults.total() as f64
    };
    let alone = faults("alone", "");
    for place in ["unemulated", "instance"] {
        let ratio = faults(place, &format!(" --beside {place}")) / alone;
        assert!((0.95..1.05).contains(&ratio), "{place}: {ratio}");
    }
}

#[test]
#[ignore = "slow"]
fn a_second_chance_saves_faults_and_swap_can_stand_in_for_dime() {
    let lab = Lab::patched();
    let faults = |dir: &str, flags: &[&str]| {
        let line =
            format!("exp00013 lab sim -r -s 16M --op_count 10000 --local 10% --results_dir {dir}");
        lab.start_words(&words(&line, flags)).end().expect(0, "");
        far_points(&lab, dir)[0].faults.total()
    };
    let policy = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/second_chance.c");
    assert!(faults("own", &["--policy_file", policy]) < faults("fifo", &[]));
    assert!(faults("swap", &["--system_wide"]) > 100);
}

#[test]
#[ignore = "slow"]
fn every_built_in_workload_misses_less_with_larger_pages() {
    let lab = Lab::patched();
    for name in [
        "memcached",
        "redis",
        "graph500",
        "cg",
        "thp_ubmk",
        "mariadb",
    ] {
        lab.succeed(&format!(
            "exp00014 lab sim --{name} -s 16M --results_dir {name}"
        ));
        let summary = lab.results(name).summary;
        let point = &summary.listed::<translation::Measured>(translation::FACT)[0];
        let [small, large, _] = point.misses.map(translation::Misses::total);
        assert!(small > large, "{point:?}");
    }
    lab.succeed("exp00014 lab sim --mariadb -s 1M --op_count 5");
    let launched = lab.start("run lab sim -v 512M --kernel 0sim -- badger-trap command false");
    launched.end().expect(1, "tlb_4k_inside");
}
