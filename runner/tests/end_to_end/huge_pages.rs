//! Workloads get huge pages unless they are asked not to, whatever the guest's size.

use crate::lab::Lab;

/// The `AnonHugePages` of the process that `exp00000` fills.
fn huge_bytes(lab: &Lab, args: &str) -> u64 {
    let dir = args.replace(' ', "");
    lab.succeed(&format!("exp00000 lab sim {args} --results_dir {dir}"));
    let facts = lab.results(&dir).summary.workload;
    facts["anon_huge_bytes"].as_u64().unwrap()
}

#[test]
fn redis_has_them_in_a_small_guest() {
    let lab = &Lab::shared();
    assert!(huge_bytes(lab, "300M 1 -r -s 64M") > 0);
}

#[test]
#[ignore = "slow"]
fn every_workload_follows_the_flag() {
    let lab = Lab::patched();
    for args in ["2 1 -r", "1 1 -m", "300M 1 -z"] {
        assert!(huge_bytes(&lab, args) > 0, "{args}");
        assert_eq!(huge_bytes(&lab, &format!("{args} --disable_thp")), 0);
    }
}
