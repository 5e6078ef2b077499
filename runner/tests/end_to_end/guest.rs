//! The guest as a server: its features, its packages, its tiers and its DIMMs.

use crate::lab::Lab;

#[test]
fn the_default_guest_is_an_ordinary_server() {
    let lab = &Lab::shared();
    let line =
        "run lab sim -v 4 --dimm 2 --package tree --append hugepages=64 --results_dir server";
    let script = r#"
        grep -x 'HugePages_Total: *64' /proc/meminfo
        ls /sys/kernel/mm/{ksm,lru_gen} /proc/pressure/memory /proc/sys/kernel/numa_balancing
        for kind in cgroup2 tracefs debugfs bpf hugetlbfs; do findmnt -t $kind; done
        type less nano vi numactl strace
        grep -w avx2 /proc/cpuinfo
        [ $(sysctl -n vm.max_map_count) = 65530 ]
        [ $(sysctl -n fs.protected_hardlinks) = 1 ]
        modprobe zram
        grep -x CONFIG_USERFAULTFD=y /boot/config-$(uname -r)
        tree --version

        online() { lsmem --bytes --summary=only | awk '/Total online/ { print $4 / 2^30 }'; }
        plug-dimm
        [ $(online) = 6 ]
        chmem --disable 1G
        [ $(online) = 5 ]
        plug-dimm 2>&1 | grep 'no DIMM is left'
    "#;
    lab.script(line, script);
    let summary = lab.results("server").summary;
    assert!(summary.machine.guest_kernel.ends_with("-cloud-amd64"));
    assert!(
        summary
            .machine
            .departures
            .contains(&"init_on_alloc=0".into())
    );
    assert!(summary.boot_seconds > Some(0.0) && summary.fidelity.hiding);
    assert!(Some(summary.fidelity.boot_guest_seconds) > summary.boot_seconds);
}

#[test]
fn a_node_without_cores_is_a_tier_that_pages_are_demoted_to() {
    let lab = &Lab::shared();
    let line = "run lab sim --node 512M:1 --node 2:0:300ns --node 128M:1";
    let script = r#"
        cat /sys/devices/virtual/memory_tiering/*/nodelist | sort
        cd /sys/devices/system/node
        cat node2/access0/initiators/read_latency has_cpu has_memory
        echo 1 > /sys/kernel/mm/numa/demotion_enabled
        numactl --membind 0 dd if=/dev/zero of=/dev/shm/data bs=1M count=500 status=none
        awk '/^pgdemote/ { pages += $2 } END { print (pages > 0) }' /proc/vmstat
    "#;
    assert_eq!(lab.script(line, script), "0-1\n2\n300\n0-1\n0-2\n1\n");

    let script = "cat /sys/devices/system/node/has_{cpu,memory}";
    assert_eq!(
        lab.script("run lab sim --node 512M:1 --node 0:1", script),
        "0-1\n0\n"
    );
}

#[test]
#[ignore = "slow"]
fn hot_pages_come_back_from_a_slower_tier() {
    let lab = Lab::patched();
    let script = r#"
        echo 1 > /sys/kernel/mm/numa/demotion_enabled
        sysctl -q kernel.numa_balancing=2
        perl -e '
            sub count { my $sum; open my $stats, "/proc/vmstat"; /^$_[0]\S* (\d+)/ and $sum += $1 for <$stats>; $sum }
            vec($parts[$_], (64 << 20) - 1, 8) = 0 for 0 .. 63;
            count("pgdemote") or die "nothing was demoted";
            alarm 300;
            until (count("pgpromote_success") > 4096) { vec($parts[40], $_ << 12, 8) for 0 .. 16383 }
        '
        grep -e pgdemote -e pgpromote /proc/vmstat
    "#;
    eprintln!(
        "{}",
        lab.script("run lab sim --node 1:1 --node 64:0", script)
    );
}

#[test]
#[ignore = "slow"]
fn a_terabyte_has_its_huge_pages_and_can_be_traced() {
    let lab = Lab::patched_as("--memory 2G");
    let script = r#"
        grep -x 'HugePages_Total: *512' /proc/meminfo
        bpftrace -e 'kprobe:handle_mm_fault { @faults = count() }' -c /bin/true | grep '^@faults: [1-9]'
    "#;
    lab.script(
        "run lab sim -v 1T --append hugepages=512 --package bpftrace",
        script,
    );
}

#[test]
#[ignore = "slow"]
fn a_guest_with_two_cores_survives_patching_its_scheduler() {
    let lab = Lab::patched_as("--memory 1G --cores 2");
    let script = r#"
        timeout 100 sh -c 'while :; do /bin/true | cat; done' &
        while [ $SECONDS -lt 100 ]; do
            for value in 1 0; do echo $value > /proc/sys/kernel/sched_schedstats; done
        done
    "#;
    lab.script(
        "run lab sim -v 1 -C 2 --disable_tsc --fail_on_kernel_warning",
        script,
    );
}

#[test]
fn no_kernel_is_offered_a_cmpxchg16b_that_spoils_the_flags() {
    let lab = Lab::shared();
    let count = "grep -c -w cx16 /proc/cpuinfo || true";
    let version = std::process::Command::new("qemu-system-x86_64")
        .arg("--version")
        .output();
    let is_faulty = String::from_utf8(version.unwrap().stdout)
        .unwrap()
        .contains("version 7.");
    let is_emulated = lab.shell("cat /proc/cpuinfo").contains("QEMU TCG");
    let expected = if is_faulty && is_emulated {
        "0\n"
    } else {
        "1\n"
    };
    assert_eq!(lab.shell(count), expected);
    assert_eq!(lab.script("run lab sim -v 1", count), expected);
}

#[test]
fn a_bound_node_takes_its_memory_from_that_node_of_the_host() {
    let lab = Lab::patched_as("--memory 2G --nodes 2");
    let free_mib = || -> Vec<i64> {
        let line =
            "awk '/MemFree/ { print int($4 / 1024) }' /sys/devices/system/node/node*/meminfo";
        lab.shell(line)
            .lines()
            .map(|it| it.parse().unwrap())
            .collect::<Vec<_>>()
    };
    lab.succeed("run lab sim --node 1:1:host=0 --node 4:0:host=1 --keep -- true");
    for (node, other) in [(1, 0), (0, 1)] {
        let before = free_mib();
        // Zeros would take none of the host's memory.
        let fill = format!("yes | numactl --membind {node} head --bytes 160M > /dev/shm/{node}");
        lab.script("exec lab sim", &fill);
        let after = free_mib();
        let taken = |node: usize| before[node] - after[node];
        assert!(
            taken(node) > 100 && taken(other) < 60,
            "{before:?} to {after:?}"
        );
    }
    lab.succeed("cancel lab sim");
    let absent = lab.start("run lab sim --node 1:1:host=2 -- true");
    absent.end().expect(2, "choose from [0, 1]");
}

#[test]
fn memory_that_the_guest_frees_can_go_back_to_the_host() {
    let lab = &Lab::shared();
    let script = "dd if=/dev/urandom of=/dev/null bs=64M count=1 iflag=fullblock; sleep 12";
    let [kept, returned] =
        [("kept", ""), ("returned", " --free_page_reporting")].map(|(dir, flag)| {
            lab.script(
                &format!("run lab sim -v 512M --save freed --results_dir {dir}{flag}"),
                script,
            );
            let run = lab.results(dir);
            assert!(!run.read("sim").contains("Failed to discard"));
            run.summary.snapshot_bytes.unwrap()
        });
    lab.succeed("snapshot rm lab sim freed");
    assert!(returned + (32 << 20) < kept, "{returned} and {kept}");
}
