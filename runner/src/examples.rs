//! The examples that end each `--help`.

pub const EXAMPLES: &str = r#"
    runner demo
    runner doctor rack7 ann
    runner setup00000 rack7 ann --swap_size 100G
    runner exp00000 lab sim 64 1 -m
    runner run lab sim --vm_size 1T -- free -h
    runner attach rack7 ann
    runner bench speed --only touch-stock
    runner bpf-pftrace-percentiles faults.txt 3846 5
    runner cache prune --unused_for 30d
    runner cache show
    runner cancel rack7 ann 5f3a9c1e
    runner check-profile mcf.csv
    runner clock_check lab sim 4 8 --drift 250ms
    runner compare results/before results/after
    runner compare old/bzImage ~/linux -- run lab sim --kernel {side} --copy bench -- ./bench
    runner completions bash
    runner exp00001 lab sim 4 -r
    runner exp00002 lab sim 100000 -l -v 8
    runner exp00003 lab sim 4
    runner exp00004 lab sim 1
    runner exp00005 lab sim 60 4
    runner exp00006 lab sim 64 4 1
    runner exp00007 lab sim 10 -v 4 -m
    runner exp00008 lab sim 10 -v 4 -m
    runner exp00009 lab sim 4 1 -z
    runner exp00010 lab sim locality_mem_access 100000 -s 256M
    runner exp00010 lab sim memcached 512M
    runner exp00010 lab sim time_loop 100000
    runner exp00010 lab sim --smaps_periodic thp_ubmk 512M
    runner exp00010 lab sim --vm_size 64 --pftrace --fragmentation 100 memcachedycsb 1 --op_count 50000
    runner exp00010 lab sim --mm_econ --mm_econ_benefit_file canneal.csv canneal --rand 1000000
    runner exp00010 lab sim --hawkeye mongodb --op_count 5000
    runner exp00010 lab sim --thp_huge_addr_ranges 0x7fffe0000000 0x7ffff0000000 --end xz 16M
    runner exp00010 rack7 ann --mmu_overhead hacky_spec17 mcf --spec_dir run_base_refspeed.0000
    runner exp00011 lab sim 4 1 --a --redis -s 256M --damon
    runner exp00012 lab sim --instrument memhog --smaps_periodic mixycsb 384M --op_count 20000
    runner exp00012 lab sim --vm_size 8 mix 3
    runner exp00010 lab sim time_mmap_touch 512M -z
    runner exp00013 lab sim --local 25% --preset rdma -- sort /usr/bin/redis-server -o sorted
    runner exp00013 lab sim -r -s 64M --local 50%,10%,90% --latency_ns 10000,1000,50000
    runner exp00014 lab sim --gups -s 1,16,256
    runner exp00014 lab sim --page_size 2M --copy bench -- ./bench
    runner extract-mmu
    runner extract-ranges
    runner fetch rack7 ann 5f3a9c1e --results_dir results
    runner generate-profile2 slices.csv run.eagerprofile mcf.csv --eager_benefit 100000
    runner huge_range_compute 0x7f5707200000 0x7f5987200000 20
    runner lab destroy big
    runner lab down big
    runner lab ssh big -- free -h
    runner lab status
    runner lab up big --memory 4G --clock counted
    runner man ~/.local/share/man/man1
    runner manual lab sim --vm --vm_size 64
    runner plot data-converter run.out run.csv --memcached
    runner plot memcached_gen_data-time_per_op '1 TiB:big.out' '64 GiB:small.out' -o figure.pdf
    runner plot perf runtimes.csv -o runtimes.svg
    runner process-smaps run.smaps
    runner profile lab sim -o canneal.csv -- --vm_size 4 canneal --rand 1000000
    runner read-pftrace --cli-only --combined --tail 5 run.pftrace run.rejected 10000
    runner report results -o report.html
    runner reproduce lab sim --size 32 --only fig6,table4
    runner reproduce lab sim --paper cbmm --size 2 --fill 256M --only canneal,memcached
    runner run lab sim -v 64 -C 2 --copy bench --collect report.csv -- ./bench --all
    runner run lab sim --file examples/pgbench.toml
    runner scale 16 64 256 1T -o scale.png -- run lab sim --vm_size {size} --copy bench -- ./bench
    runner setup00001 lab sim instrumented
    runner setup00002 lab sim ~/linux +CONFIG_LRU_GEN -CONFIG_ZSWAP
    runner setup00002 lab sim --https https://example.org/linux.git v6.12 --tag
    runner setup00003 lab sim +CONFIG_SHUFFLE_PAGE_ALLOCATOR -CONFIG_MITIGATION_RETPOLINE
    runner setup00004 lab sim --guest_only
    runner shell lab sim --vm_size 1T --package numactl
    runner smaps-efficiency run.smaps
    runner status rack7 ann
    runner stress lab sim 8 4
    runner teardown rack7 ann
"#;

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example_that_parses_but_for_the_readers_files() {
        let mut faults = help::faults(&crate::cli::Cli::command(), super::EXAMPLES);
        faults.retain(|fault| !fault.contains("cannot read"));
        assert_eq!(faults, [""; 0]);
    }
}
