use formats::job::Compression;
use formats::workload::{Memcached, Workload};

use super::*;
use crate::store;

const HALF: Compression = Compression::PoolPercent(50);

const STORE: Memory = Memory::Store { compression: HALF };
const STOCK: Memory = Memory::Stock { compression: HALF };
const HIDING: ClockConfig = ClockConfig {
    drift_cycles: None,
    spin_ns: None,
    quantum_ns: None,
    boot_quantum_ns: None,
    boot_only: false,
    sampling: None,
};

pub fn guest_plan(job: &Job, host: &Facts) -> GuestPlan {
    Plan::new(job, host).unwrap().guest.unwrap()
}

pub fn job(size: &str) -> Job {
    job_in(STORE, size)
}

fn job_in(memory: Memory, size: &str) -> Job {
    Job {
        format: 1,
        stem: "test".into(),
        guest: Some(Guest {
            size: size.parse().unwrap(),
            cores: 1,
            memory,
            hiding: (memory != STOCK).then_some(HIDING),
            shadow_paging: false,
            kernel: Kernel::default(),
            swap: None,
            vm: Default::default(),
        }),
        huge_pages: true,
        busy_host: false,
        warmup: None,
        workload: Workload::Memcached(Memcached { size: None }),
        monitors: Vec::new(),
        settings: Vec::new(),
        timeout: None,
        fail_on_kernel_warning: false,
        inherited_env: Vec::new(),
        params: ().into(),
    }
}

#[test]
fn terabytes_fit_in_gigabytes() {
    for (guest, host) in [("1T", 2), ("4T", 4), ("32T", 4)] {
        let host = Facts::example(host);
        let plan = guest_plan(&job(guest), &host);
        let Backing::Store(config) = plan.backing else {
            panic!("{plan:?}")
        };
        assert!(config.budget < host.available_bytes);
        assert!(config.pool_limit <= config.budget - store::MIN_BUDGET);
        assert_eq!(plan.shadow_table_bytes, None);
    }
}

#[test]
fn a_full_pool_leaves_a_small_host_room_to_work() {
    let host = Facts {
        available_bytes: 420 << 20,
        ..Facts::example(1)
    };
    let Backing::Store(config) = guest_plan(&job("1"), &host).backing else {
        panic!("no store")
    };
    assert!((1..=config.budget / 2).contains(&config.pool_limit));
}

#[test]
fn a_narrow_host_gets_shadow_paging() {
    let host = Facts {
        phys_bits: 39,
        ..Facts::example(2)
    };
    assert_eq!(guest_plan(&job("478"), &host).shadow_table_bytes, None);
    let plan = Plan::new(&job("1T"), &host).unwrap();
    assert_eq!(plan.guest.unwrap().phys_bits, 42);
    assert_eq!(plan.settings[0], (host.vendor.nested_paging(), "N".into()));
}

#[test]
fn only_a_large_guest_in_the_store_is_merged() {
    let merges = |memory, size, ksm| {
        let host = Facts {
            ksm,
            free_swap_bytes: TIB,
            ..Facts::example(64)
        };
        guest_plan(&job_in(memory, size), &host).merges_bitmaps
    };
    assert!(merges(STORE, "1T", true));
    assert!(
        !merges(STORE, "64", true) && !merges(STORE, "1T", false) && !merges(STOCK, "1T", true)
    );
}

#[test]
fn a_refusal_names_the_largest_size_that_works() {
    let verbatim = Memory::Store {
        compression: Compression::Off,
    };
    let small = Facts {
        free_swap_bytes: 8 * GIB,
        ..Facts::example(2)
    };
    for (memory, host, cause) in [
        (STORE, &small, "available memory"),
        (
            STORE,
            &Facts {
                phys_bits: 39,
                ..small.clone()
            },
            "shadow paging",
        ),
        (verbatim, &Facts::example(64), "free swap"),
        (STOCK, &Facts::example(512), "free swap"),
        (Memory::Roomy, &small, "available memory"),
    ] {
        let plan = |size: &str| Plan::new(&job_in(memory, size), host);
        let refusal = plan("32T").unwrap_err();
        assert_eq!(refusal.blame, Blame::Request);
        assert!(refusal.message.contains(cause), "{refusal}");
        let largest: Size = refusal.message.rsplit(' ').next().unwrap().parse().unwrap();
        assert!(plan(&largest.to_string()).is_ok());
        assert!(plan(&format!("{}M", largest.bytes() / MIB + 1024)).is_err());
    }
}

#[test]
fn swap_does_not_make_a_small_host_large() {
    let host = Facts {
        free_swap_bytes: TIB,
        ..Facts::example(1)
    };
    assert!(Plan::new(&job("16T"), &host).is_err());
}

#[test]
fn linux_limits_the_address_width() {
    let refusal = Plan::new(&job("64T"), &Facts::example(512)).unwrap_err();
    assert!(refusal.message.contains("47 address bits"), "{refusal}");
}

#[test]
fn only_stock_mode_runs_on_an_unpatched_kernel() {
    let host = Facts {
        patched: false,
        ..Facts::example(2)
    };
    assert_eq!(Plan::new(&job("1"), &host).unwrap_err().blame, Blame::Host);
    assert_eq!(
        guest_plan(&job_in(STOCK, "1"), &host).backing,
        Backing::Stock
    );
}

#[test]
fn stock_mode_warns_of_too_little_swap() {
    let host = Facts {
        free_swap_bytes: 8 * GIB,
        ..Facts::example(2)
    };
    let warns = |size| {
        Plan::new(&job_in(STOCK, size), &host)
            .unwrap()
            .warnings
            .len()
            == 1
    };
    assert_eq!([warns("8"), warns("12")], [false, true]);
}

#[test]
fn drift_is_limited_only_between_vcpus() {
    let limit = |cores, clock| {
        drift(
            HIDING,
            cores,
            &Facts {
                clock,
                ..Facts::example(2)
            },
        )
        .limit_cycles
    };
    assert_eq!(limit(1, Clock::Hardware), 0);
    assert_eq!(limit(8, Clock::Hardware), 200_000);
    assert_eq!(limit(8, Clock::Emulated), 16_000_000);
}

#[test]
fn a_quantum_raises_the_usual_limit_but_not_a_given_one() {
    let limits = |drift_cycles| {
        let hiding = ClockConfig {
            drift_cycles,
            quantum_ns: Some(1_000_000),
            ..HIDING
        };
        let host = Facts {
            clock: Clock::Hardware,
            ..Facts::example(2)
        };
        let drift = drift(hiding, 2, &host);
        (drift.quantum_cycles, drift.limit_cycles)
    };
    assert_eq!(limits(None), (2_000_000, 4_000_000));
    assert_eq!(limits(Some(1000)), (500, 1000));
}

#[test]
fn a_busy_host_needs_a_kernel_to_build_and_keeps_room_for_it() {
    let budget = |job| match guest_plan(job, &Facts::example(8)).backing {
        Backing::Store(config) => config.budget,
        other => panic!("{other:?}"),
    };
    let (idle, busy) = (
        job("64"),
        Job {
            busy_host: true,
            ..job("64")
        },
    );
    assert_eq!(budget(&idle) - budget(&busy), 4 * 128 * MIB);

    let bare = Facts {
        can_build: false,
        ..Facts::example(8)
    };
    assert!(
        Plan::new(&busy, &bare)
            .unwrap_err()
            .message
            .contains("--host_bmks")
    );
}

#[test]
fn with_no_guest_any_kernel_will_do_but_the_workload_must_fit() {
    let host = Facts {
        patched: false,
        ..Facts::example(2)
    };
    let plan = |gib| {
        let size = Some(Size::gib(gib));
        let workload = Workload::Memcached(Memcached { size });
        Plan::new(
            &Job {
                guest: None,
                workload,
                ..job("1")
            },
            &host,
        )
    };
    assert!(
        plan(1)
            .unwrap()
            .settings
            .iter()
            .any(|(_, value)| value == "always")
    );
    assert_eq!(plan(2).unwrap_err().blame, Blame::Request);
}

#[test]
fn a_bound_guest_fits_in_its_host_node() {
    let budget = |host_node: &str| {
        let mut job = job("64");
        let node = format!("64:1{host_node}").parse().unwrap();
        job.guest.as_mut().unwrap().vm.nodes = vec![node];
        Plan::new(&job, &Facts::example(16)).map(|plan| match plan.guest.unwrap().backing {
            Backing::Store(config) => config.budget / GIB,
            _ => 0,
        })
    };
    assert_eq!([budget("").unwrap(), budget(":host=1").unwrap()], [13, 3]);
    assert!(
        budget(":host=2")
            .unwrap_err()
            .message
            .contains("choose from [0, 1]")
    );
}

#[test]
fn a_dimm_follows_the_node_that_linux_gives_its_number() {
    let mut job = job("12");
    let guest = job.guest.as_mut().unwrap();
    guest.cores = 2;
    guest.vm.nodes = ["4:1", "4:0:host=1", "4:1:host=0"]
        .map(|it| it.parse().unwrap())
        .into();
    guest.vm.dimms = ["2:1", "2:2"].map(|it| it.parse().unwrap()).into();
    let plan = guest_plan(&job, &Facts::example(16));
    let bound: Vec<_> = plan.host_nodes_of_backends().collect();
    assert_eq!(bound, [None, Some(1), Some(0), Some(0), Some(1)]);
}
