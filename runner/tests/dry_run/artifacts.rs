//! Each form of command line that the artifacts of the 0sim paper and of CBMM's give.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output};

use crate::users_files;

const RUNNER: &str = env!("CARGO_BIN_EXE_runner");
const XZ: &str = "hacky_spec17 xz --spec_size 76800 --input";
const CBMM: &str = "--asynczero --mm_econ --mm_econ_benefit_file canneal.csv";
const LOAD: &str = "--op_count 9400000 --read_prop 0.50 --update_prop 0.25";

/// Stands in for SPEC's installer, and through `shrc` for its `runcpu`.
const INSTALLER: &str = r#"#!/bin/sh
    mkdir -p "$3/config"
    cat > "$3/shrc" << 'END'
    runcpu() {
        for name in "${@:9}"; do
            run=benchspec/CPU/$name/run/run_base_refspeed_$2.0000
            mkdir -p $run && touch $run/{speccmds.cmd,testing.tar.xz}
        done
    }
END
"#;

fn runner(dir: &Path, line: &str) -> Output {
    let mut words: Vec<_> = line.split_whitespace().collect();
    words.splice(1..1, ["rack7:22", "ann"]);
    let folders = ["XDG_STATE_HOME", "XDG_CACHE_HOME"].map(|name| (name, dir));
    let mut runner = Command::new(RUNNER);
    runner.args(words).envs(folders).current_dir(dir);
    runner.output().unwrap()
}

fn expect(output: Output, status: i32, words: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(status) && stderr.contains(words),
        "{output:?}"
    );
}

fn give_spec(dir: &Path) {
    fs::write(dir.join("install.sh"), INSTALLER).unwrap();
    fs::set_permissions(dir.join("install.sh"), PermissionsExt::from_mode(0o555)).unwrap();
    let mut bsdtar = Command::new("bsdtar");
    bsdtar.args(["--format=iso9660", "-cf", "spec.iso", "install.sh"]);
    assert!(bsdtar.current_dir(dir).status().unwrap().success());
    expect(
        runner(dir, "setup00000 --spec_2017 spec.iso"),
        0,
        "will find SPEC",
    );
}

#[test]
fn every_experiment_is_accepted() {
    let dir = users_files();
    give_spec(dir.path());
    for line in [
        "exp00000 1024 8 -m".into(),
        "exp00002 100000 -l -v 1024 -C 1".into(),
        "exp00003 1024 -C 1 --continual_compaction 1".into(),
        "exp00007 30 -r --vm_size 1024 -C 1".into(),
        "exp00007 30 -x --vm_size 1024 -C 1".into(),
        "exp00010 --smaps_periodic thp_ubmk 10".into(),
        format!("exp00010 --eagerprofile 60 {XZ} training"),
        format!(
            "exp00010 --thp_huge_addr_ranges 0x0 0x7fcc76400000 --end --mmu_overhead {XZ} training"
        ),
        format!("exp00010 --disable_thp --mmu_overhead {XZ} training"),
        format!("exp00010 --fragmentation 100 {CBMM} {XZ} testing"),
        format!("exp00010 {CBMM} hacky_spec17 mcf"),
        format!("exp00010 {CBMM} canneal --rand 530000000"),
        format!("exp00010 {CBMM} mongodb {LOAD}"),
        format!("exp00010 --smaps_periodic redisycsb 50 {LOAD}"),
        format!(
            "exp00010 --memstats --pftrace --pftrace_threshold 10000 {CBMM} memcachedycsb 150 {LOAD}"
        ),
        format!("exp00012 --eagerprofile 60 --instrument redis-server mixycsb 10 {LOAD}"),
        format!(
            "exp00012 --asynczero --mm_econ --mm_econ_benefits redis-server canneal.csv mixycsb 150 {LOAD}"
        ),
    ] {
        expect(runner(dir.path(), &format!("{line} --dry_run")), 0, "");
    }
}

#[test]
fn every_setup_parses() {
    for line in [
        "setup00000 rack7:22 ann --centos7 --jemalloc --clone_wkspc --firewall --host_bmks --host_dep
         --swap sdb --spec_2017 spec.iso --resize_root --unstable_device_names",
        "setup00001 rack7:22 ann markm_instrument_thp_compaction",
        "setup00003 rack7:22 ann ffc5a237 --https github.com/multifacet/cbmm +CONFIG_MM_ECON -CONFIG_RETPOLINE",
        "setup00004 rack7:22 ann",
    ] {
        let words = ["runner"].into_iter().chain(line.split_whitespace());
        let parsed = runner::cli::Cli::parser().try_get_matches_from(words);
        assert!(parsed.is_ok(), "{line}: {parsed:?}");
    }
}

#[test]
fn spec_that_is_missing_is_named_and_a_bad_copy_replaces_none() {
    let dir = users_files();
    let run = |line| runner(dir.path(), line);
    let mcf = "exp00010 hacky_spec17 mcf --dry_run";
    expect(run(mcf), 2, "--spec_2017 PATH");
    give_spec(dir.path());
    expect(
        run("setup00000 --spec_2017 absent.iso"),
        2,
        "cannot read absent.iso",
    );
    expect(
        run("setup00000 --spec_2017 examples"),
        2,
        "runcpu --action setup 605.mcf_s",
    );
    assert!(!run("setup00000 --spec_2017 canneal.csv").status.success());
    expect(run(mcf), 0, "");
}

#[test]
fn the_mappers_answer_to_their_original_names() {
    let dir = users_files();
    for name in ["extract3.py", "extract-ranges3.py"] {
        let link = dir.path().join(name);
        symlink(RUNNER, &link).unwrap();
        let help = Command::new(link).arg("--help").output().unwrap().stdout;
        assert!(help.starts_with(b"For `j job stat --mapper`"), "{name}");
    }
}
