//! Requests are checked before any machine is touched or started.

use std::fs;
use std::process::{Command, Output};

use formats::Size;
use formats::job::{ClockConfig, Compression, Job, Memory, OwnKernel};

fn exp00000(args: &str) -> Output {
    request("exp00000", args)
}

/// Runs `runner EXPERIMENT lab sim ARGS`, which must leave no trace.
fn request(experiment: &str, args: &str) -> Output {
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_runner"))
        .args([experiment, "lab", "sim"])
        .args(args.split(' '))
        .current_dir(&home)
        .envs(["HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"].map(|name| (name, home.path())))
        .output()
        .unwrap();
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0, "{args}");
    output
}

fn job(args: &str) -> Job {
    job_of("exp00000", args)
}

fn job_of(experiment: &str, args: &str) -> Job {
    let output = request(experiment, &format!("{args} --dry-run"));
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn bad_requests_are_refused_in_words() {
    for (args, words) in [
        ("0 1 -m", "more than zero"),
        ("99999999T 1 -m", "the limit is 120T"),
        ("1,5T 1 -m", "with a point"),
        ("64M 1 -m", "at least 256M"),
        ("8 1 -m -s 0", "more than zero"),
        ("8 0 -m", "from 1 to 255 cores"),
        ("8 256 -m", "from 1 to 255 cores"),
        ("8 1", "--zeros|--counter|--memcached"),
        ("8 1 -m -z", "cannot be used with"),
        ("8 1 -m -p", "cannot be used with"),
        ("8 1 -m --snapshot_interval 5", "cannot be used with"),
        ("8 1 -z --zswap 101", "1..=100"),
        ("8 1 -z --zswap 10 --disable_zswap", "cannot be used with"),
        ("8 1 -z --stock --roomy", "cannot be used with"),
        ("8 2 -z --stock --drift_thresh 5", "cannot be used with"),
        (
            "8 2 -z --delay 5 --no_multicore_offsetting",
            "cannot be used with",
        ),
        ("8 1 -z --timeout 0", "more than zero"),
        ("8 1 -z --timeout soon", "such as 90m"),
        (
            "8 1 -z --results_dir /dev/null/results",
            "another --results_dir",
        ),
    ] {
        let output = exp00000(args);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{args}: {stderr}");
        assert!(stderr.contains(words), "{args}: {stderr}");
    }
}

#[test]
fn a_flag_that_the_workload_would_ignore_is_refused() {
    for (experiment, flags, takers, others) in [
        ("exp00007", "--snapshot_interval 5", "-r -x", "-m -c -h -M"),
        ("exp00007", "--class A", "-c", "-m -h -r -M -x"),
        ("exp00008", "--class A", "-c", "-m -h"),
    ] {
        for (workloads, status) in [(takers, 0), (others, 2)] {
            for workload in workloads.split(' ') {
                let output = request(experiment, &format!("1 {workload} {flags} --dry_run"));
                assert_eq!(output.status.code(), Some(status), "{workload}: {output:?}");
            }
        }
    }
}

#[test]
fn an_inherited_variables_value_is_never_printed() {
    let value = env!("CARGO_PKG_DESCRIPTION");
    for experiment in ["run", "shell", "exp00014"] {
        let output = request(experiment, "--env CARGO_PKG_DESCRIPTION --dry_run -- true");
        let job = String::from_utf8(output.stdout).unwrap();
        assert!(
            job.contains("CARGO_PKG_DESCRIPTION") && !job.contains(value),
            "{job}"
        );
    }
}

#[test]
fn a_fifo_is_neither_copied_nor_booted() {
    let dir = tempfile::tempdir().unwrap();
    let fifo = dir.path().join("pipe");
    assert!(
        Command::new("mkfifo")
            .arg(&fifo)
            .status()
            .unwrap()
            .success()
    );
    for (flag, path) in [("copy", &*fifo), ("copy", dir.path()), ("kernel", &fifo)] {
        let output = request(
            "run",
            &format!("--{flag} {} --dry_run -- true", path.display()),
        );
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(stderr.contains("pipe is a FIFO"), "{stderr}");
    }
}

#[test]
fn bad_studies_of_policies_are_refused_in_words() {
    for (args, words) in [
        ("--mm_econ time_loop 5", "leave out CBMM's flags"),
        ("thp_ubmk 1 --mm_econ_benefit_file x", "add --mm_econ"),
        (
            "--mm_econ thp_ubmk 1 --mm_econ_benefit_file x",
            "cannot read",
        ),
        ("--hawkeye thp_ubmk 1 --mm_econ", "do not go together"),
        ("--instrument redis thp_ubmk 1", "only thp_ubmk"),
        ("--thp_huge_addr_ranges 0 1000 --end xz 1", "whole huge"),
        ("--vm_size 1 thp_ubmk 2", "does not fit"),
        ("--roomy thp_ubmk 1", "has no guest"),
        ("mongodb --read_prop 0.9", "more than 1"),
        ("hacky_spec17 mcf --spec_dir .", "has no speccmds.cmd"),
    ] {
        let output = request("exp00010", args);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{args}: {stderr}");
        assert!(stderr.contains(words), "{args}: {stderr}");
    }
}

#[test]
fn a_policys_flags_go_on_either_side_of_the_workload() {
    let flags = "--vm_size 4 --pftrace --thp_huge_addr_ranges memhog 0x0 0x400000 --end";
    let [before, after] =
        [format!("{flags} mix 1"), format!("mix 1 {flags}")].map(|args| job_of("exp00012", &args));
    assert_eq!(
        (&before.workload, &before.settings, &before.guest),
        (&after.workload, &after.settings, &after.guest)
    );
    assert!(!before.huge_pages);
    assert!((before.settings.iter()).any(|(_, value)| value == "0 4194304"));
    assert_eq!(before.guest.unwrap().kernel.needs, Some(OwnKernel::Cbmm));
}

#[test]
fn the_originals_command_line_becomes_a_job() {
    let job = job("1024 8 -m -s 16 -w --multicore_offsetting --drift_thresh 10000 --delay 0");
    let guest = job.guest.unwrap();
    assert_eq!((guest.size, guest.cores), (Size::gib(1024), 8));
    assert_eq!(job.workload.size(), Some(Size::gib(16)));
    assert_eq!(job.warmup.unwrap().size(), Some(Size::gib(16)));
    assert_eq!(
        guest.hiding,
        Some(ClockConfig {
            drift_cycles: Some(10000),
            spin_ns: Some(0),
            quantum_ns: None,
            boot_quantum_ns: None,
            boot_only: false,
            sampling: None,
        })
    );
    assert!(
        job.stem
            .starts_with("workload_bmk_-app_Memcached_-vm_size1024-cores8-size16-")
    );
    assert_eq!(
        (&job.params["vm_size"], &job.params["exp"]),
        (&1024.into(), &0.into())
    );
}

#[test]
fn stock_mode_hides_no_time() {
    let guest = job("1.5T 1 -z --stock --disable-zswap").guest.unwrap();
    assert_eq!(
        guest.memory,
        Memory::Stock {
            compression: Compression::Off
        }
    );
    assert_eq!(guest.hiding, None);
}

#[test]
fn the_validation_experiments_name_their_runs_as_the_original_does() {
    for (experiment, args, stem) in [
        ("exp00002", "100 -t", "time_loop_-n100-vm_size1024-"),
        (
            "exp00002",
            "9 -L 4 -v 64 -C 4 -w",
            "locality_mem_access_-n9-threads4-vm_size64-",
        ),
        (
            "exp00009",
            "8 2 -c",
            "time_mmap_touch_host_kbuild_-vm_size8-cores2-",
        ),
        (
            "exp00010",
            "locality_mem_access 9",
            "bare_metal_-app_locality_mem_access_-n9-",
        ),
        (
            "exp00010",
            "time_mmap_touch 2 -c",
            "bare_metal_-app_time_mmap_touch_-size2-pattern_counter_-",
        ),
    ] {
        let job = job_of(experiment, args);
        assert!(
            job.stem.starts_with(&format!("workload_{stem}")),
            "{}",
            job.stem
        );
        assert_eq!(job.guest.is_none(), experiment == "exp00010");
        assert_eq!(job.busy_host, experiment == "exp00009");
    }
}

#[test]
fn a_run_with_no_guest_takes_only_the_flags_that_it_can_honour() {
    let job = job_of("exp00010", "--timeout 5 memcached 1 --stock --disable-thp");
    assert!(job.timeout.is_some() && !job.huge_pages);
    assert_eq!(job.params["size"], 1);
    for args in [
        "--roomy memcached 1",
        "memcached 1 --disable_tsc",
        "time_loop 0",
    ] {
        assert_eq!(request("exp00010", args).status.code(), Some(2), "{args}");
    }
}

#[test]
fn a_study_has_huge_pages_in_a_small_guest_unless_it_declines() {
    let switches_on =
        |flags| job_of("exp00010", &format!("thp_ubmk 64M --vm_size 512M{flags}")).huge_pages;
    assert!(switches_on(""));
    assert!(!switches_on(" --disable_thp"));
    assert!(!switches_on(" --thp_huge_addr_ranges 0x0 0x200000 --end"));
}

#[test]
fn the_case_studies_take_the_originals_command_lines() {
    for (experiment, args, stem) in [
        ("exp00000", "1024 1 -r", "bmk_-app_Redis_-vm_size1024-"),
        (
            "exp00000",
            "4096 8 -M",
            "bmk_-app_MatrixMult2_-vm_size4096-cores8-",
        ),
        (
            "exp00001",
            "3 -c",
            "bmk_-app_TimeMmapTouch_-vm_size4-size3-",
        ),
        (
            "exp00003",
            "1024 -C 1 --continual_compaction 1",
            "memcached_per_page_thp_ops_-continual_compaction1-size1033-vm_size1024-",
        ),
        (
            "exp00003",
            "8 -s 4",
            "memcached_per_page_thp_ops_-continual_compactionnull-size4-vm_size8-",
        ),
        (
            "exp00004",
            "16",
            "memcached_thp_ops_per_page_bare_metal_-size16-",
        ),
        ("exp00005", "3600", "nas_cg_class_e_-vm_size2048-cores1-"),
        ("exp00005", "60 4 -C 2", "nas_cg_class_a_-vm_size4-cores2-"),
        (
            "exp00006",
            "1024 8 2",
            "ktask_boot_mem_init_-vm_size1024-cores8-ktask_div2-",
        ),
        (
            "exp00006",
            "1024 8 --no_ktask",
            "boot_mem_init_-vm_size1024-cores8-",
        ),
        (
            "exp00007",
            "30 -x --vm_size 1024 -C 1",
            "fragmentation_-app_Mix_-vm_size1024-cores1-",
        ),
        (
            "exp00007",
            "30 -h -w --eager",
            "fragmentation_-app_Memhog_-warmuptrue-eagertrue-vm_size2048-",
        ),
        (
            "exp00008",
            "30 -h -f -1",
            "swap_memhog_-vm_size2048-cores1-factor-1-",
        ),
    ] {
        let job = job_of(experiment, args);
        assert!(
            job.stem.starts_with(&format!("workload_{stem}")),
            "{}",
            job.stem
        );
        let is_instrumented = matches!(experiment, "exp00006" | "exp00008")
            || args.contains("eager")
            || (experiment == "exp00003" && args.ends_with("compaction 1"));
        let kernel = job.guest.map(|guest| guest.kernel).unwrap_or_default();
        assert_eq!(kernel.needs.is_some(), is_instrumented, "{args}");
    }
}

#[test]
fn bad_requests_for_studies_and_kernels_are_refused_in_words() {
    for (command, args, words) in [
        ("exp00005", "60 4 --class Z", "S, W, A"),
        ("exp00006", "4 2", "DIV"),
        ("exp00006", "4 2 1 --no_ktask", "cannot be used with"),
        ("exp00007", "0 -r", "more than zero"),
        ("exp00007", "1ms -r", "at least 10ms"),
        ("exp00007", "30 -r -x", "cannot be used with"),
        ("exp00008", "30 -m -f 21", "-5..=20"),
        ("setup00001", "markm_typo", "markm_instrument_swap"),
        ("setup00002", "nowhere", "no folder or tarball"),
        ("setup00002", ". +CONFIG_A", "Linux source tree"),
        ("setup00002", ". +SWAP", "+CONFIG_X"),
    ] {
        let output = request(command, args);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{args}: {stderr}");
        assert!(stderr.contains(words), "{args}: {stderr}");
    }
}
